"""Where a source's files are, what each period's is called, and what the period is called in the tables."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime
from itertools import permutations
from typing import TYPE_CHECKING, Literal

from stackkit.intake.patterns import tells_apart, time_in

if TYPE_CHECKING:
    from stackkit.periods import Cadence, Period

CHECKSUM = ".sha256"
Several = Literal["newest", "all"]


@dataclass(frozen=True)
class ExpectedFile:
    """What to look for in one period. A deferred sensor stores these fields."""

    path: str  # It may hold wildcards.
    conn_id: str
    source: str = ""
    period: str = ""  # As in the ledger: 2010-12-01, or 2010-12-01T05:00Z.
    root: str = ""
    several: Several | None = None
    count: int = 1  # It is complete with so many files,
    marker: str | None = None  # with this file beside them,
    quiet: float = 0  # and after so many seconds without a change.

    @property
    def key(self) -> date | datetime:
        """What the table's partition column holds."""
        return key_of_period(self.period)


def key_of_period(period: str) -> date | datetime:
    """From the ledger's name for it. Raises ValueError for any other text."""
    if "T" not in period:
        return date.fromisoformat(period)
    return datetime.fromisoformat(period).replace(tzinfo=UTC)


@dataclass(frozen=True)
class Location:
    """All that the keeper knows of a source. It cannot import DAG files, and finds this in the serialised DAG."""

    name: str
    path: str
    conn_id: str  # Empty for a folder.
    warehouse_conn_id: str
    table: str | None = None
    several: Several | None = None
    count: int = 1
    marker: str | None = None
    quiet: float = 0

    def to_json(self) -> str:
        """Braces in values are escaped, so that Jinja leaves it alone."""
        return "{" + json.dumps(asdict(self))[1:].replace("{", "\\u007b")

    @classmethod
    def from_json(cls, text: str) -> Location:
        fields = json.loads(text)
        if "sftp_conn_id" in fields:  # As release 0.1 stored it.
            fields["conn_id"] = fields.pop("sftp_conn_id")
        return cls(**fields)

    @property
    def hourly(self) -> bool:
        return tells_apart(self.path, hour=14)

    @property
    def root(self) -> str:
        """The folder under which every period's file lies."""
        return posixpath.dirname(re.split(r"[%*?]", self.path)[0])

    def expected(self, period: Period) -> ExpectedFile:
        if not self.hourly:
            return self.expected_at(period.day)
        # Hours are whole UTC hours: a local one comes twice when the clocks go back, and may begin at half past.
        return self.expected_at(period.start if "%M" in self.path else period.start.replace(minute=0))

    def expected_at(self, key: date | datetime) -> ExpectedFile:
        path = key.strftime(self.path)
        period = f"{key:%Y-%m-%dT%H:%MZ}" if isinstance(key, datetime) else key.isoformat()
        marker = self.marker and posixpath.join(posixpath.dirname(path), key.strftime(self.marker))
        return ExpectedFile(
            path, self.conn_id, self.name, period, self.root, self.several, self.count, marker, self.quiet
        )

    def period_of(self, key: date | datetime, cadence: Cadence) -> Period | None:
        """The reverse of `expected`. None if no period has this day's or hour's file."""
        if isinstance(key, datetime):
            period = cadence.period_at(key if "%M" in self.path else key.replace(minute=59))
        else:
            period = cadence.period_of_day(key)
        return period if self.expected(period).path == self.expected_at(key).path else None

    def describe(self, period: Period) -> str:
        name = posixpath.basename(self.expected(period).path)
        return f"{name} on {self.conn_id.removesuffix('_default')}" if self.conn_id else f"{name} in {self.root}"

    def key_of_name(self, name: str) -> date | datetime | None:
        """The day or hour of a file, its checksum or its marker. `name` may begin with the last of its folders."""
        name = name.removesuffix(CHECKSUM).removesuffix(".gz")
        units = [{"year": 2004}, {"month": 12}, {"day": 13}, {"hour": 14}, {"minute": 21}]
        for path in filter(None, (self.path, self.marker and f"{posixpath.dirname(self.path)}/{self.marker}")):
            ending = "/".join(path.split("/")[-name.count("/") - 1 :])
            says_all = all(tells_apart(ending, **unit) == tells_apart(self.path, **unit) for unit in units)
            if says_all and (time := time_in(name, ending)):
                return time.replace(tzinfo=UTC) if self.hourly else time.date()
        return None


def conflicts(locations: Iterable[Location]) -> dict[str, str]:
    """Why sources would overwrite each other's rows or ledger entries, by their names."""
    found = {}
    for one, other in permutations(dict.fromkeys(locations), 2):
        tables = [(each.table or "").removeprefix("public.") for each in (one, other)]
        if one.warehouse_conn_id != other.warehouse_conn_id or not all(tables):
            continue
        if one.name != other.name and tables[0] == tables[1]:
            names = " and ".join(sorted((one.name, other.name)))
            found[one.name] = f"The sources {names} both replace the rows of {tables[0]}. Give each its own table."
        elif one.name == other.name and (one.path, one.conn_id, tables[0]) != (other.path, other.conn_id, tables[1]):
            paths = " and ".join(sorted((one.path, other.path)))
            found[one.name] = f"Two sources are named {one.name}, for {paths}. Give each its own name."
    return found
