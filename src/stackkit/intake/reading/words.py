"""Text and identifiers, and the spellings of "no value"."""

from __future__ import annotations

import re
import unicodedata

from stackkit.intake.reading.errors import BadValue
from stackkit.intake.reading.layout import NUMBER_KINDS, Column

NULLS = ["na", "n/a", "n.a.", "#n/a", "<na>", "null", "(null)", "<null>", "[null]", "\\n", "nan", "nat", "none", "nil"]
# Among numbers a dash may be zero, and then only a declaration settles it.
NULLS_BUT_FOR_NUMBERS = ["-", "--", "\u2013", "\u2014", "?", "0000-00-00", "0000-00-00 00:00:00"]

_FORMULA = re.compile(r'\s*="([^"]*)"\s*')
_WHOLE = re.compile(r"'(\d+)|(-?\d+)[.,]0+")
_MONTH = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_DAMAGED = {
    "in scientific notation, which drops digits": re.compile(r"\d([.,]\d+[eE][-+]?|[eE][-+])\d+"),
    "as an amount": re.compile(r"[1-9]\d{0,2}([.,'\u2019\s]\d{3})+([.,]0+)?|[$£€]\s?\d[\d.,]*"),
    "as a date": re.compile(rf"\d\d?-({_MONTH})|({_MONTH})-\d\d"),
    "as an error": re.compile(r"#(REF!|VALUE!|DIV/0!|NUM!|NULL!|NAME\?|##+)"),
}


def usual_nulls(column: Column) -> list[str]:
    """In lower case. Text has none: Namibia is NA, and Null is a surname."""
    if column.kind == "text":
        return []
    return NULLS if column.kind in NUMBER_KINDS else NULLS + NULLS_BUT_FOR_NUMBERS


def without_formula(value: str) -> str:
    """Exports write `="007"` so that a spreadsheet keeps the zeros."""
    found = _FORMULA.fullmatch(value)
    return found[1] if found else value


def text(value: str) -> str:
    if "\0" in value:
        raise BadValue("The text has a NUL character, which Postgres cannot store. Remove it.")
    # macOS writes an accent as a character of its own. It is the same text, and must compare as such.
    return unicodedata.normalize("NFC", value)


def identifier(value: str) -> str:
    value = text(value).strip()
    for how, damaged in _DAMAGED.items():
        if damaged.fullmatch(value):
            raise BadValue(
                f"A spreadsheet seems to have written this identifier {how}. Export it again with the column "
                "formatted as text. If the value is right, declare the column as text."
            )
    whole = _WHOLE.fullmatch(value)
    return whole[1] or whole[2] if whole else value
