"""What a source declares about its files."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo

Kind = Literal["text", "identifier", "integer", "decimal", "timestamp", "date"]
Quoting = Literal["double", "backslash", "none"]
NUMBER_KINDS = ("integer", "decimal")
DATE_KINDS = ("timestamp", "date")


def header_key(header: str) -> str:
    """What `InvoiceNo`, `invoice_no` and `Invoice No.` have in common. `Amount %` is not `Amount`."""
    return re.sub(r"[^\w%‰±]|_", "", unicodedata.normalize("NFKC", header).casefold())


@dataclass(frozen=True)
class Column:
    """The column called `header` in the file and `name` in the table.

    With `required=False` an empty value is NULL. The file must have the column either way.
    """

    header: str
    name: str
    kind: Kind = "text"
    required: bool = True

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            kinds = ", ".join(get_args(Kind))
            raise ValueError(f"Column {self.header!r} has the kind {self.kind!r}. Use one of: {kinds}.")
        if not header_key(self.header):
            raise ValueError(f"The header {self.header!r} needs a letter or a digit.")


@dataclass(frozen=True)
class Layout:
    """The columns to read. `period_column` is the `name` of the one that must fall in the file's period.

    The other fields settle what a file leaves open. A refusal names the one that it needs.

    :param encoding: of files that are not Unicode, such as `"cp1252"`.
    :param decimal_mark: `"."` or `","`.
    :param day_first: whether `01/12/2010` is in December.
    :param nulls: the spellings of "no value" in every column, in place of the usual ones.
    :param separator: the character between values.
    :param quoting: how a quote is written in a value: `"double"`, `"backslash"`, or `"none"` if no value is quoted.
    :param date_format: a `strptime` format.
    :param timezone: that of times without an offset, if it is not the period's.
    :param footer: the words that each line below the rows starts with, or `False` if every line is a row.
    :param sheet: the name of a workbook's sheet.
    """

    columns: Sequence[Column]
    period_column: str | None = None
    encoding: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    day_first: bool | None = None
    _: KW_ONLY
    nulls: Sequence[str] | None = None
    separator: str | None = None
    quoting: Quoting | None = None
    date_format: str | None = None
    timezone: str | None = None
    footer: str | Sequence[str] | Literal[False] | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple(self.columns))
        if not self.columns:
            raise ValueError("A layout needs at least one column.")
        for labels in (self.names, [header_key(column.header) for column in self.columns]):
            if repeated := [label for label, count in Counter(labels).items() if count > 1]:
                raise ValueError(f"The layout has the column {repeated[0]!r} twice. Remove one.")
        dated = [column.name for column in self.columns if column.kind in DATE_KINDS]
        rules: dict[str, tuple[Callable[[Any], object], str]] = {
            "period_column": (dated.__contains__, f"name a timestamp or date column: {dated}"),
            "encoding": ("a".encode, "be an encoding, such as 'cp1252'"),
            "decimal_mark": ((".", ",").__contains__, "be '.' or ','"),
            "day_first": (lambda value: isinstance(value, bool), "be True or False"),
            "nulls": (_is_texts, "be a list of texts, such as ['NULL', '-']"),
            "separator": (re.compile(r'[^\w"\\\r\n\0\x80-\U0010ffff]').fullmatch, "be one ASCII sign, such as ';'"),
            "quoting": (get_args(Quoting).__contains__, f"be one of {get_args(Quoting)}"),
            "date_format": (_keeps_the_day, "be a strptime format with year, month and day, such as '%d.%m.%Y'"),
            "timezone": (ZoneInfo, "be a time zone, such as 'Europe/Paris'"),
            "footer": (_is_footer, "be the words that the footer starts with, a list of such, or False"),
            "sheet": (str.strip, "be the name of a sheet"),
        }
        for field, (is_valid, advice) in rules.items():
            with suppress(LookupError, TypeError, ValueError, OSError, re.error):
                if getattr(self, field) is None or is_valid(getattr(self, field)):
                    continue
            raise ValueError(f"{field} is {getattr(self, field)!r}, but must {advice}.")

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


def _is_texts(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)


def _is_footer(value: Any) -> bool:
    starts = [value] if isinstance(value, str) else value
    return value is False or (_is_texts(starts) and bool(starts) and all(map(str.strip, starts)))


def _keeps_the_day(spelling: str) -> bool:
    some = datetime(2013, 11, 25, 14, tzinfo=UTC)
    found = datetime.strptime(some.strftime(spelling), spelling)
    return found.date() == some.date() and found.hour in (0, some.hour)
