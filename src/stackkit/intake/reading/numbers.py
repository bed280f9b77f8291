"""Numbers as people write them, read exactly."""

from __future__ import annotations

import re
from decimal import Decimal

from stackkit.intake.reading.errors import BadValue

# What Parquet's decimal(38, 18) and a bigint hold.
WHOLE_DIGITS, DECIMAL_PLACES = 20, 18
INTEGER_RANGE = range(-(2**63), 2**63)

MARK_NAMES = {".": "point", ",": "comma"}
_SPACING = "' \u00a0\u202f\u2019"


def _spelling(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?P<gap>[{grouping}])\d{{3}}(?:(?P=gap)\d{{3}})*|\d*"
    return re.compile(
        rf"(?P<sign>[-+]?)(?=[{mark}]?\d)(?P<whole>{whole})(?:[{mark}](?P<part>\d+))?(?P<power>[eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )


_SPELLINGS = {".": _spelling(".", "," + _SPACING), ",": _spelling(",", "." + _SPACING)}


def readings(value: str) -> dict[str, Decimal]:
    """The number under each decimal mark that fits: `1,234` has two readings, `1,23` one."""
    value = value.strip().replace("\u2212", "-")
    if value.startswith("(") and value.endswith(")"):
        value = "-" + value[1:-1]
    elif value.endswith("-"):
        value = "-" + value[:-1]
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if (match := spelling.fullmatch(value)) and not (match["gap"] and match["power"]):
            whole = match["whole"].replace(match["gap"] or " ", "")
            found[mark] = Decimal(f"{match['sign']}{whole}.{match['part'] or ''}{match['power'] or ''}")
    return found


def number(value: str, mark: str | None) -> Decimal:
    """`mark` is the file's decimal mark, if it is known."""
    found = readings(value)
    if not found:
        raise BadValue("This is not a number. Write digits only, without a unit, such as 12 or -2.55.")
    if mark is None:
        if len(set(found.values())) > 1:
            raise BadValue(
                f"This can be {found['.']} or {found[',']}, and no other number in the file settles it. "
                "Write it without a thousands separator, or declare the source's decimal_mark."
            )
        return next(iter(found.values()))
    if mark not in found:
        raise BadValue(f"The file's numbers have a decimal {MARK_NAMES[mark]}. Write this one the same way.")
    return found[mark]


def integer(value: str, mark: str | None) -> str:
    amount = number(value, mark)
    if amount != int(amount):
        raise BadValue("This is not a whole number. Correct it.")
    if int(amount) not in INTEGER_RANGE:
        raise BadValue("This number is too large for 64 bits. Correct it.")
    return str(int(amount))


def decimal(value: str, mark: str | None, places: int) -> str:
    whole, _, part = f"{number(value, mark):f}".partition(".")
    if len(whole.lstrip("-")) > WHOLE_DIGITS:
        raise BadValue(f"This number has more than {WHOLE_DIGITS} digits before its decimal mark. Correct it.")
    if part[places:].strip("0"):
        raise BadValue(f"Only {places} decimal places can be stored, and no amount is rounded. Send fewer.")
    return f"{whole}.{part[:places]}".removesuffix(".")
