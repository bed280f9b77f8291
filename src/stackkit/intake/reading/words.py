"""Text and identifiers."""

from __future__ import annotations

import re
import unicodedata

from stackkit.intake.reading.errors import BadValue

_SCIENTIFIC = re.compile(r"\d([.,]\d+[eE][-+]?|[eE][-+])\d+")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+([.,]0+)?")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")


def text(value: str) -> str:
    if "\0" in value:
        raise BadValue("The text has a NUL character, which Postgres cannot store. Remove it.")
    # macOS writes an accent as a character of its own. It is the same text, and must compare as such.
    return unicodedata.normalize("NFC", value)


def identifier(value: str) -> str:
    value = text(value).strip()
    if _SCIENTIFIC.fullmatch(value):
        raise BadValue(
            "A spreadsheet put this identifier in scientific notation, which drops digits. "
            "Export it again with the column formatted as text."
        )
    if _GROUPED.fullmatch(value):
        raise BadValue("This identifier is written as an amount. Export it again with the column formatted as text.")
    whole = _WHOLE.fullmatch(value)
    return whole[1] if whole else value
