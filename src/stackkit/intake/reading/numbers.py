"""Numbers as people write them, read exactly."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property

from stackkit.intake.reading.errors import BadValue
from stackkit.intake.reading.layout import Column

# What Parquet's decimal(38, 18) and a bigint hold.
WHOLE_DIGITS, DECIMAL_PLACES = 20, 18
INTEGER_RANGE = range(-(2**63), 2**63)

MARK_NAMES = {".": "point", ",": "comma"}
_SPACING = "' \u2019"
# Whole units only: pence, cents and "2 k" would change the amount.
_CURRENCY = re.compile(
    r"(?:US|AU?|CA?|NZ|HK|MX|R|S)?\$|[£¥฿\u20a0-\u20c0]|zł|kr\.?|Kč|Ft|Fr\.|Rs\.?|lei|円|元|"
    r"USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|KRW|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY|RUB|UAH|ILS|AED|ZAR|BRL|MXN"
)
_ACCOUNTING_ZERO = re.compile(r"\s+-\s{2,}")


def _spelling(mark: str, grouping: str) -> re.Pattern[str]:
    # India groups by two, but for the last three digits.
    whole = rf"[1-9]\d{{0,2}}(?P<gap>[{grouping}])(?:(?:\d{{3}}(?P=gap))*|(?:\d\d(?P=gap))+)\d{{3}}|\d*"
    return re.compile(
        rf"(?P<sign>[-+]?) *(?=[{mark}]?\d)(?P<whole>{whole})(?:[{mark}](?P<part>\d+))?(?P<power>[eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )


_SPELLINGS = {".": _spelling(".", "," + _SPACING), ",": _spelling(",", "." + _SPACING)}


def split_currency(value: str) -> tuple[str, str | None]:
    """The figures with their sign in front, and the currency that stood before or after them."""
    if not value.isascii():
        # Full-width digits and no-break spaces become plain ones. A raised ² must not.
        value = re.sub(r"[\uff01-\uffe6\s]", lambda found: unicodedata.normalize("NFKC", found[0]), value)
        value = value.replace("\u2212", "-").replace("\u2013", "-")
    currency = None
    if found := _CURRENCY.search(value):
        before, after = value[: found.start()], value[found.end() :]
        if not (re.search(r"\d", before) and re.search(r"\d", after)):
            currency, value = found[0], before + after
    if _ACCOUNTING_ZERO.fullmatch(value) or (currency and value.strip() == "-"):
        return "0", currency
    value = value.strip()
    if value.startswith("(") and value.endswith(")"):
        value = "-" + value[1:-1].strip()
    elif value.endswith("-"):
        value = "-" + value[:-1].strip()
    return value, currency


def readings(value: str) -> dict[str, Decimal]:
    """The number under each decimal mark that fits: `1,234` has two readings, `1,23` one."""
    return _readings(split_currency(value)[0])


def _readings(figures: str) -> dict[str, Decimal]:
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if (match := spelling.fullmatch(figures)) and not (match["gap"] and match["power"]):
            whole = match["whole"].replace(match["gap"] or " ", "")
            found[mark] = Decimal(f"{match['sign']}{whole}.{match['part'] or ''}{match['power'] or ''}")
    return found


class _Survey:
    """What all the numbers of a file say about those like `1,250`, which have two readings."""

    def __init__(self, values: Iterable[tuple[Column, str]]) -> None:
        self.mark: str | None = None
        self.proven = False  # by more than a value like 2,50, which one person may have typed
        self.padded: set[tuple[str, str]] = set()  # the column and mark of each value like 1.250, which ends in 0
        self.other_places: set[str] = set()  # the columns with a value that has not three places
        for column, value in values:
            figures = split_currency(value)[0]
            found = _readings(figures)
            if len(set(found.values())) > 1:
                if figures.endswith("0"):
                    self.padded.add((column.name, figures[-4]))
            elif found:
                self.other_places.add(column.name)
                if len(found) == 1:
                    [self.mark] = found
                    if not re.fullmatch(r"[-+]? *\d{0,3}[.,]\d\d?", figures):
                        self.proven = True
                        return


class Numbers:
    """Reads the numbers of one file, which has one decimal mark, and one currency in each column."""

    def __init__(
        self, declared_mark: str | None, separator: str, every_value: Callable[[], Iterable[tuple[Column, str]]]
    ) -> None:
        self.mark = self.declared_mark = declared_mark
        self.comma_separated = separator == ","
        self.every_value = every_value
        self.currencies: dict[str, str] = {}
        self.with_three_places: set[str] = set()  # the columns in which 1.250 has been found to be 1.25

    def integer(self, value: str, column: Column) -> str:
        amount = self._number(value, column)
        if amount != int(amount):
            raise BadValue("This is not a whole number. Correct it.")
        if int(amount) not in INTEGER_RANGE:
            raise BadValue("This number is too large for 64 bits. Correct it.")
        return str(int(amount))

    def decimal(self, value: str, column: Column, places: int) -> str:
        whole, _, part = f"{self._number(value, column):f}".partition(".")
        if len(whole.lstrip("-")) > WHOLE_DIGITS:
            raise BadValue(f"This number has more than {WHOLE_DIGITS} digits before its decimal mark. Correct it.")
        if part[places:].strip("0"):
            raise BadValue(f"Only {places} decimal places can be stored, and no amount is rounded. Send fewer.")
        return f"{whole}.{part[:places]}".removesuffix(".")

    def plain_decimal(self, column: Column, places: int) -> str:
        """A pattern of values that, with what is known by now, `decimal` would return as they are."""
        whole = rf"-?(?:0|[1-9]\d{{0,{WHOLE_DIGITS - 1}}})"
        if self.mark != "." or not places:
            return whole
        if places < 3 or self.declared_mark or column.name in self.with_three_places:
            return rf"{whole}(?:\.\d{{1,{places}}})?"
        return rf"{whole}(?:\.\d\d?)?" + (rf"|{whole}\.\d{{4,{places}}}" if places > 3 else "")

    def _number(self, value: str, column: Column) -> Decimal:
        figures, currency = split_currency(value)
        if not (found := _readings(figures)):
            raise BadValue(
                "This is not a number. Write it without a unit, such as 12 or -2.55. "
                "If it stands for no value, declare the source's nulls."
            )
        if currency and self.currencies.setdefault(column.name, currency) != currency:
            raise BadValue("The column has amounts in two currencies. Give the currency a column of its own.")
        if len(found) == 1:
            self.mark = self.mark or next(iter(found))
        elif found["."] == found[","]:
            return found["."]
        elif not self.declared_mark:
            return found[self._settle(figures[-4], column)]
        if self.mark not in found:
            raise BadValue(
                f"The file's numbers have a decimal {MARK_NAMES[str(self.mark)]}. Write this one the same way."
            )
        return found[self.mark]

    @cached_property
    def _survey(self) -> _Survey:
        return _Survey(self.every_value())

    def _settle(self, written: str, column: Column) -> str:
        """The decimal mark, for a value whose only mark, `written`, stands before its last three digits."""
        survey = self._survey
        mark = self.mark or survey.mark
        uneven = column.name in survey.other_places
        if not (mark and survey.mark):
            # Commas between values go with decimal points.
            if uneven:
                raise _in_doubt(written, "only values that may be 1,000 or more have one")
            if not (self.comma_separated and column.kind == "decimal" and written == "."):
                raise _in_doubt(written, "no other number in the file settles it")
            mark = "."
        elif not survey.proven:
            # Whoever writes 1.250 for 1.25 writes every value with three places.
            padded_unevenly = mark == written and uneven and (column.name, written) in survey.padded
            if padded_unevenly or (mark == "," and self.comma_separated):
                raise _in_doubt(written, "the file seems to have two conventions")
        if mark == written:
            self.with_three_places.add(column.name)
        self.mark = mark
        return mark


def _in_doubt(written: str, why: str) -> BadValue:
    return BadValue(
        f"The {MARK_NAMES[written]} can be a decimal mark or separate thousands, and {why}. "
        "Write all numbers alike and without a thousands separator, or declare the source's decimal_mark."
    )
