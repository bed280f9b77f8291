"""Text and identifiers, and the spellings of "no value"."""

from __future__ import annotations

import re
import unicodedata

from stackkit.intake.reading.errors import BadValue

NULLS = {"na", "n/a", "n.a.", "#n/a", "<na>", "null", "(null)", "<null>", "[null]", "\\n", "nan", "none"}
# Among numbers a dash may be zero, and then only a declaration settles it.
DASHES = {"-", "--", "\u2013", "\u2014", "?"}
NO_DATES = {"nat", "0000-00-00", "0000-00-00 00:00:00"}
# In lower case. Text has none: Namibia is NA, and Null is a surname.
USUAL_NULLS = {
    "text": set(),
    "identifier": NULLS | DASHES,
    "integer": NULLS,
    "decimal": NULLS,
    "date": NULLS | DASHES | NO_DATES,
    "timestamp": NULLS | DASHES | NO_DATES,
}

_FORMULA = re.compile(r'\s*="([^"]*)"\s*')
_WHOLE = re.compile(r"'(\d+)|(-?\d+)[.,]0+")
_MONTH = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_DAMAGED = re.compile(
    r"(?P<power>\d([.,]\d+[eE][-+]?|[eE][-+])\d+)|"
    r"(?P<amount>[1-9]\d{0,2}([.,'\u2019\s]\d{3})+([.,]0+)?|[$£€]\s?\d[\d.,]*)|"
    rf"(?P<date>\d\d?-({_MONTH})|({_MONTH})-\d\d)|"
    r"(?P<error>#(REF!|VALUE!|DIV/0!|NUM!|NULL!|NAME\?|##+))"
)
_HOW = {
    "power": "in scientific notation, which drops digits",
    "amount": "as an amount",
    "date": "as a date",
    "error": "as an error",
}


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
    if damaged := _DAMAGED.fullmatch(value):
        raise BadValue(
            f"A spreadsheet seems to have written this identifier {_HOW[str(damaged.lastgroup)]}. Export it again "
            "with the column formatted as text. If the value is right, declare the column as text."
        )
    whole = _WHOLE.fullmatch(value)
    return whole[1] or whole[2] if whole else value
