"""The generator: what it writes, when, and above all when it must not."""

import csv
import io
import os
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from sample_data import content
from sample_data.folder import SftpFolder
from sample_data.generator import Generator, Refused
from sample_data.periods import File

FIRST = date(2024, 3, 10)
NOW = datetime(2024, 3, 10, 9, 30, tzinfo=UTC)


def generator(root, zone="UTC", **settings):
    return Generator(SftpFolder(root), settings, ZoneInfo(zone))


def names(root, folder="sales"):
    return sorted(path.name for path in (root / folder).iterdir())


def days(*numbers):
    return [f"sales_2024-03-{number:02}.csv" for number in numbers]


def rows(data):
    return list(csv.DictReader(io.StringIO(data.decode())))


def test_sales_are_seeded_marked_and_varied():
    assert content.sales(FIRST) == content.sales(FIRST) != content.sales(FIRST + timedelta(days=1))
    lines = rows(content.sales(FIRST))
    assert {line["InvoiceNo"].partition("-")[0] for line in lines} == {"SAMPLE", "CSAMPLE"}
    assert {line["CustomerID"].partition("-")[0] for line in lines} == {"SAMPLE", ""}
    assert {line["InvoiceDate"][:10] for line in lines} == {str(FIRST)}


def test_events_are_marked_and_have_gaps():
    hours = [NOW.replace(minute=0) + timedelta(hours=n) for n in range(100)]
    files = {hour: data for hour in hours if (data := content.web_events(hour))}
    assert 70 < len(files) < 100
    for hour, data in files.items():
        for event in rows(data):
            assert event["event_id"].startswith("SAMPLE-") and event["visitor_id"].startswith("SAMPLE-")
            assert hour <= datetime.fromisoformat(event["occurred_at"]) < hour + timedelta(hours=1)


def test_a_first_start_gets_three_days_and_one_day_of_hours(tmp_path):
    generator(tmp_path).supply(FIRST, True, NOW)
    assert names(tmp_path) == days(7, 8, 9)
    hours = [datetime(2024, 3, 9, tzinfo=UTC) + timedelta(hours=n) for n in range(33)]
    assert names(tmp_path, "web_events") == [
        f"web_events_{hour:%Y-%m-%dT%H}.csv" for hour in hours if content.web_events(hour)
    ]
    assert (tmp_path / "sales" / days(9)[0]).stat().st_mtime == datetime(2024, 3, 10, tzinfo=UTC).timestamp()


def test_a_stack_that_began_without_samples_gets_no_earlier_days(tmp_path):
    generator(tmp_path).supply(FIRST, False, NOW + timedelta(days=1))
    assert names(tmp_path) == days(10)
    assert names(tmp_path, "web_events")[0] >= "web_events_2024-03-10"


def test_a_day_appears_as_it_ends_in_the_stacks_time_zone(tmp_path):
    midnight = datetime(2024, 3, 11, 4, tzinfo=UTC)  # New York's clocks went forward on the 10th.
    generator(tmp_path, "America/New_York").supply(FIRST, False, midnight - timedelta(minutes=2))
    assert names(tmp_path) == []
    generator(tmp_path, "America/New_York").supply(FIRST, False, midnight - timedelta(seconds=30))
    assert names(tmp_path) == days(10)


def test_downtime_is_made_up_for_but_a_deleted_file_stays_deleted(tmp_path):
    generator(tmp_path).supply(FIRST, True, NOW)
    (tmp_path / "sales" / days(9)[0]).unlink()
    generator(tmp_path).supply(FIRST, True, NOW + timedelta(days=2))
    assert names(tmp_path) == days(7, 8, 10, 11)


@pytest.mark.parametrize("name", ["sales/sales_2010-12-01.csv", "sales/" + days(8)[0], "web_events/.upload.part"])
def test_a_file_it_did_not_write_stops_it_for_good(tmp_path, name):
    running = generator(tmp_path)
    running.supply(FIRST, True, NOW)
    running.supply(FIRST, True, NOW)
    (tmp_path / name).write_text("real")
    with pytest.raises(Refused, match=f"for good.*{name}"):
        running.supply(FIRST, True, NOW + timedelta(days=1))
    assert (tmp_path / name).read_text() == "real"
    (tmp_path / name).unlink()
    with pytest.raises(Refused, match="for good"):
        generator(tmp_path).write(date(2024, 3, 1), date(2024, 3, 1), NOW)
    assert not set(days(1, 10)) & set(names(tmp_path))


def test_a_real_file_that_came_and_went_while_it_was_off_stops_it_too(tmp_path):
    (tmp_path / "sales").mkdir()
    (tmp_path / "sales/real.csv").write_text("real")
    with pytest.raises(Refused, match="SAMPLE_DATA"):
        generator(tmp_path, SAMPLE_DATA="false").supply(FIRST, True, NOW)
    (tmp_path / "sales/real.csv").unlink()
    with pytest.raises(Refused, match="for good"):
        generator(tmp_path).supply(FIRST, True, NOW)


def test_its_own_files_are_still_its_own_after_a_restore(tmp_path):
    generator(tmp_path).supply(FIRST, True, NOW)
    os.utime(tmp_path / "sales" / days(9)[0])
    generator(tmp_path).supply(FIRST, True, NOW + timedelta(days=1))
    assert names(tmp_path) == days(7, 8, 9, 10)


def test_an_upload_that_begins_while_it_writes_is_not_replaced(tmp_path):
    class LateUpload(datetime):
        def timestamp(self):  # the last thing asked for before the file appears
            (tmp_path / "sales/a.csv").write_text("real")
            return 0

    folder = SftpFolder(tmp_path)
    with folder.locked():
        assert not folder.add(File("sales/a.csv", b"made up", LateUpload(2024, 1, 1)))
        assert "a.csv" in folder.why_stopped()
    assert (tmp_path / "sales/a.csv").read_text() == "real"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SAMPLE_DATA", "false"),
        ("SAMPLE_DATA", "0"),
        ("SFTP_HOST", "partner"),
        ("WAREHOUSE_URL", "u:secret@db"),
    ],
)
def test_it_is_off(tmp_path, name, value):
    off = generator(tmp_path, **{name: value})
    with pytest.raises(Refused, match=name) as refusal:
        off.supply(FIRST, True, NOW)
    with pytest.raises(Refused, match=name):
        off.write(date(2024, 3, 1), date(2024, 3, 2), NOW)
    assert "secret" not in str(refusal.value)
    assert names(tmp_path) == names(tmp_path, "web_events") == []


def test_a_range_is_written_on_request_once(tmp_path):
    asked = generator(tmp_path, SAMPLE_DATA="True", SFTP_HOST="")
    written = asked.write(date(2024, 3, 1), date(2024, 3, 2), NOW)
    assert names(tmp_path) == days(1, 2)
    assert {name[11:21] for name in names(tmp_path, "web_events")} == {"2024-03-01", "2024-03-02"}
    assert written == 2 + len(names(tmp_path, "web_events"))
    assert asked.write(date(2024, 3, 1), date(2024, 3, 2), NOW) == 0


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        (date(2024, 3, 2), date(2024, 3, 1), "Swap"),
        (FIRST, FIRST, "is 2024-03-09"),
        (date.min, date.min, "early"),
    ],
)
def test_a_bad_range_is_refused(tmp_path, first, last, message):
    with pytest.raises(Refused, match=message):
        generator(tmp_path).write(first, last, NOW)


def test_remove_deletes_only_what_is_still_its_own(tmp_path):
    generator(tmp_path).supply(FIRST, True, NOW)
    (tmp_path / "sales" / days(8)[0]).write_text("corrected by hand")
    (tmp_path / "sales/folder").mkdir()
    generator(tmp_path, SAMPLE_DATA="false").remove()
    assert names(tmp_path) + names(tmp_path, "web_events") == ["folder", *days(8)]
    with pytest.raises(Refused, match="removed"):
        generator(tmp_path).supply(FIRST, True, NOW + timedelta(days=1))
