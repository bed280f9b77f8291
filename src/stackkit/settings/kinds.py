"""What a setting is, and the types that one can have."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import time
from typing import Any
from zoneinfo import ZoneInfo, available_timezones


@dataclass(frozen=True)
class Kind:
    description: str  # Follows "Set it to".
    parse: Callable[[str], Any]


@dataclass(frozen=True)
class Setting:
    name: str
    kind: Kind
    default: str
    meaning: str
    given_to: tuple[str, ...] = ()  # The blocks of docker-compose.yml that pass it on. Else only Compose reads it.
    secret: bool = False
    needs: tuple[str, ...] = ()  # Other settings that must be set with it. "A or B" takes either.


def _checked(description: str, convert: Callable[[str], Any], accept: Callable[[Any], object]) -> Kind:
    def parse(text: str) -> Any:
        if not accept(value := convert(text)):
            raise ValueError
        return value

    return Kind(description, parse)


def like(pattern: str, description: str) -> Kind:
    return _checked(description, str, re.compile(pattern).fullmatch)


def one_of(*words: str) -> Kind:
    return _checked(f"{', '.join(words[:-1])} or {words[-1]}", str.lower, words.__contains__)


def _time_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except KeyError:
        if "US/Eastern" in available_timezones():
            raise
        return name  # This machine lacks the old names, such as Asia/Calcutta. The image has them, and checks again.


_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

TEXT = Kind("text", str)
FLAG = Kind("true or false", lambda text: _TRUTH[text.strip().lower()])
COUNT = _checked("a whole number", int, lambda value: value >= 0)
POSITIVE = _checked("a whole number above 0", int, lambda value: value > 0)
PORT = _checked("a port from 1 to 65535", int, lambda value: 0 < value < 65536)
SECONDS = _checked("a number of seconds", float, lambda value: 0 <= value < math.inf)
CLOCK = Kind("a time of day such as 03:00", time.fromisoformat)
TIME_ZONE = Kind("a time zone such as Europe/London", _time_zone)
JSON_OBJECT = _checked("a JSON object", json.loads, lambda value: isinstance(value, dict))
ROLE_BY_GROUP = _checked(
    """a role for each group, such as '{"data-team": "Admin", "analysts": "Viewer"}'""",
    JSON_OBJECT.parse,
    lambda roles: roles and all(role and isinstance(role, str) for role in roles.values()),
)
WEB_ADDRESS = like(r"https?://\S+", "an address that begins with http(s)://")
POSTGRES_URL = like(r"postgresql://\S+", "postgresql://user:password@host:5432/database")
