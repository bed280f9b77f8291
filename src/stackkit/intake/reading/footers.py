"""What totals and notes look like. A line is left out for being one of these, never for being unreadable."""

from __future__ import annotations

import re

from stackkit.intake.reading import numbers

_TOTAL = (
    "totals?|totale[sn]?|totaal|totalt|sum|summe|summa|suma|somme|gesamt|gesamtsumme|insgesamt|razem|celkem|toplam|"
    "yhteensä|összesen|итого|всего|合計|合计|总计|総計|합계"
)
_NEVER_AN_ITEM = rf"(?:grand|sub)[- ]?totals?|zwischensumme|sous-total|total général|(?:{_TOTAL}) ?:"
_OF_WHAT = r"sales|amount|due|revenue|value|all|for .*|of .*|\(.*\)|\d.*"
_NOTE = (
    r"(?:(?:report|data) )?(?:generated|exported|printed|created|downloaded|extracted|prepared|run)"
    r"(?: (?:on|by|at|from|with)\b|:| \d+[-/.]\d).*|(?:report date|data as of)\b.*|"
    r"(?:source|notes?|disclaimer|filters?|completion time) ?:.*|confidential(?: information\b.*)?|"
    r"(?:copyright |©).*|page \d+(?: of \d+)?|end(?: of (?:report|file|data))?|eof|[#*]+ .*|[-=_*`~+ \x1a]+"
)
_COUNT_LABEL = r"(?:total|number of) (?:rows|records)|(?:row|record) ?count|rows|records|trailer|trl"
_COUNTED = r"(\d[\d,.]*) (?:rows?|records?|row\(s\))(?: (?:affected|selected|exported|returned|in set.*))?"
_TRIM = " \t()[]*=-."

# These two are for pyarrow as well, which picks the few lines that are worth a closer look.
TOTAL_WORD = rf"(?i)(?:^|[ *(-])(?:(?:grand|sub)?(?:{_TOTAL})|zwischensumme)(?:$|[ :*(.)])"
NOTE = rf"(?is)^[ (\[*=-]*(?:{_NOTE}|{_COUNTED}|(?:{_COUNT_LABEL})[:= ]*[\d,.]*)[ )\]*=.-]*$"


def texts(cells: list[str]) -> list[str]:
    """The cells that are neither empty nor figures."""
    return [cell.strip() for cell in cells if cell.strip(" -") and not numbers.readings(cell.strip().rstrip("%"))]


def has_total_word(label: str) -> bool:
    """As `East Total` has, and so has `Colgate Total`."""
    return bool(re.search(TOTAL_WORD, label))


def says_total(label: str) -> bool:
    """As `Total` does, which an item may be called all the same."""
    found = re.fullmatch(rf"(?:{_TOTAL})(?: (?:{_OF_WHAT}):?)?", label.strip(" *."), re.IGNORECASE)
    return bool(found) or is_never_an_item(label)


def is_never_an_item(label: str) -> bool:
    return bool(re.fullmatch(rf"(?:{_NEVER_AN_ITEM})(?:[ :].*)?", label.strip(" *."), re.IGNORECASE))


def is_note(text: str) -> bool:
    return any(re.fullmatch(_NOTE, each, re.IGNORECASE | re.DOTALL) for each in (text, text.strip(_TRIM)))


def is_rule(cells: list[str]) -> bool:
    return any(cells) and all(re.fullmatch(r"[-=+]{2,}|", cell.strip()) for cell in cells)


def is_prose(cells: list[str]) -> bool:
    return len(" ".join(cells).split()) >= 4 and all(re.search(r"[^\W\d]{2}", cell) for cell in cells if cell.strip())


def stated_count(text: str) -> int | None:
    """The 3 of `(3 rows affected)` or `Record count: 3`."""
    found = re.fullmatch(rf"{_COUNTED}|(?:{_COUNT_LABEL})[:= ]+(\d[\d,.]*)", text.strip(_TRIM), re.IGNORECASE)
    return int(re.sub(r"\D", "", found[1] or found[2])[:18]) if found else None
