"""Paths with `strftime` codes and wildcards in them."""

from __future__ import annotations

import re
from datetime import datetime

WILDCARDS = {"*": "[^/]*?", "?": "[^/]"}
SOME_TIME = datetime(2003, 11, 12, 13, 20)
TOKENS = re.compile(r"%-?.|.", re.DOTALL)


def has_wildcard(pattern: str) -> bool:
    return any(wildcard in pattern for wildcard in WILDCARDS)


def fits(name: str, pattern: str) -> bool:
    """Only `*` and `?` are special."""
    return bool(re.fullmatch("".join(WILDCARDS.get(each) or re.escape(each) for each in pattern), name))


def tells_apart(pattern: str, **change: int) -> bool:
    """Whether a time that differs by `change`, such as day=13, gets another name."""
    return SOME_TIME.strftime(pattern) != SOME_TIME.replace(**change).strftime(pattern)  # type: ignore[arg-type]


def time_in(name: str, pattern: str) -> datetime | None:
    """The reverse of `strftime`, with wildcards."""
    codes, expression = [], ""
    for token in TOKENS.findall(pattern.replace("%F", "%Y-%m-%d")):
        if len(token) == 1 or token == "%%":
            expression += WILDCARDS.get(token) or re.escape(token[-1])
            continue
        codes.append(f"%{token[-1]}")
        example = SOME_TIME.strftime(token)
        expression += (
            rf"(\d{{{1 if '-' in token else len(example)},{len(example)}}})" if example.isdigit() else r"(\w+?)"
        )
    if not (found := re.fullmatch(expression, name)):
        return None
    values = dict(zip(codes, found.groups(), strict=True))
    try:
        time = datetime.strptime(" ".join(values.values()), " ".join(values))
    except ValueError:
        return None
    return time if fits(name, time.strftime(pattern)) else None
