"""Which new versions of a file look cut short."""

import gzip
import io
import zipfile

import openpyxl
import pytest

from stackkit.intake.replacing import looks_cut_short

LINES = ["Item,Amount\n", *(f"item {number},{number}.50\n" for number in range(10))]
WHOLE, EIGHT = "".join(LINES), "".join(LINES[:9])


def zipped(text):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("orders.csv", text)
    return content.getvalue()


def workbook(text):
    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append(line.split(","))
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.fixture
def judge(tmp_path):
    def sign(new, old):
        for name, content in (("new", new), ("old", old)):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return looks_cut_short(tmp_path / "new", tmp_path / "old")

    return sign


@pytest.mark.parametrize(
    "pack",
    [str.encode, lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode()), zipped, workbook],
)
def test_f1_the_packing_hides_no_cut_and_fakes_none(judge, pack):
    assert "beginning" in judge(pack(EIGHT), pack(WHOLE))
    assert judge(pack(WHOLE.replace(LINES[3], "")), pack(WHOLE)) is None


@pytest.mark.parametrize(
    ("new", "old"),
    [
        (f"Exported 09:30\n{EIGHT}", f"Exported 08:00\n{WHOLE}"),
        (f"Exported 09:30\n{LINES[0]}", f"Exported 08:00\n{WHOLE}"),
        (EIGHT.replace("0.50", "9.50")[:-3], WHOLE.rstrip()),
        (EIGHT.replace(".50", ".75")[:-2], WHOLE),
        (WHOLE[:-2], WHOLE),
        (f"{LINES[0]}other,1\nanother,2\n", WHOLE),
        ("", WHOLE),
        (gzip.compress(WHOLE.encode())[:-9], WHOLE),
    ],
)
def test_f1_these_look_cut_short(judge, new, old):
    assert judge(new, old)


@pytest.mark.parametrize(
    "new", [WHOLE.rstrip(), WHOLE.replace("\n", "\r\n"), WHOLE.replace(".50", ".5"), WHOLE + "more,1\n"]
)
def test_these_do_not(judge, new):
    assert judge(new, WHOLE) is None
