"""What a source declares about its files."""

from __future__ import annotations

import codecs
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

Kind = Literal["text", "identifier", "integer", "decimal", "timestamp", "date"]
NUMBER_KINDS = ("integer", "decimal")
DATE_KINDS = ("timestamp", "date")


def header_key(header: str) -> str:
    """What `InvoiceNo`, `invoice_no` and `Invoice No.` have in common."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", header).casefold()))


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

    `encoding`, `decimal_mark` and `day_first` are taken from each file unless they are declared.
    """

    columns: Sequence[Column]
    period_column: str | None = None
    encoding: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple(self.columns))
        if not self.columns:
            raise ValueError("A layout needs at least one column.")
        for labels in (self.names, [header_key(column.header) for column in self.columns]):
            if repeated := [label for label in labels if labels.count(label) > 1]:
                raise ValueError(f"The layout has the column {repeated[0]!r} twice. Remove one.")
        dated = [column.name for column in self.columns if column.kind in DATE_KINDS]
        if self.period_column is not None and self.period_column not in dated:
            raise ValueError(
                f"period_column is {self.period_column!r}, but must name a timestamp or date column: {dated}."
            )
        if self.decimal_mark not in (None, ".", ","):
            raise ValueError(f"decimal_mark is {self.decimal_mark!r}, but must be '.' or ','.")
        if self.encoding is not None:
            codecs.lookup(self.encoding)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]
