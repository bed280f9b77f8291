"""What the shop's columns take and refuse."""

from datetime import UTC, datetime, timedelta

import pytest

from samples.sales.source import SALES
from stackkit.intake.reading import RefusedFile, read_batches
from support.sales import HEADER

DAY = datetime(2012, 3, 1, tzinfo=UTC)


def row(code="10001", country="France"):
    return f"1,{code},,2,2012-03-01 09:00:00,1.5,,{country}"


def stock_codes(tmp_path, *rows):
    path = tmp_path / "sales.csv"
    path.write_text("\n".join([",".join(HEADER), *rows]))
    batches = read_batches(path, SALES.layout, DAY, DAY + timedelta(days=1))
    return [code for batch in batches for code in batch["stock_code"].to_pylist()]


def test_stock_codes_stay_as_the_shop_writes_them(tmp_path):
    codes = ["84029E", "84029e", "15056BL", "85123A", "DOT", "gift_0001_40", "BANK CHARGES", "m", "C2", "DCGS0066N"]

    assert stock_codes(tmp_path, *map(row, codes), row("22423.0")) == [*codes, "22423"]


@pytest.mark.parametrize(
    ("line", "column", "value"), [(row(code="8.5E+04"), "StockCode", "8.5E+04"), (row(country=""), "Country", "")]
)
def test_a_rounded_code_and_a_row_cut_before_its_country_are_refused(tmp_path, line, column, value):
    with pytest.raises(RefusedFile) as refused:
        stock_codes(tmp_path, line)

    assert (refused.value.line, refused.value.column, refused.value.value) == (2, column, value)
