"""The fields of a Source, and which of them cannot work together."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from stackkit.intake.closed_days import closed_days
from stackkit.intake.location import Location, Several
from stackkit.intake.patterns import has_wildcard, tells_apart
from stackkit.intake.reading import Column, Layout
from stackkit.intake.stores import KINDS, scheme_of

if TYPE_CHECKING:
    from stackkit.periods import Cadence, Period

USE_A_WILDCARD = "For a time stamp that the sender chooses, write * in its place, with several='newest'."


@dataclass(frozen=True)
class Declaration:
    name: str
    path: str  # A strftime pattern: /on/sftp, s3://bucket/key or file:///in/a/folder.
    columns: Sequence[Column]
    table: str
    _: KW_ONLY
    partition: str  # The table's column that is filled with the file's day or hour.
    period_column: str | None = None  # The file's column that must lie within that day or hour.
    total: str | None = None  # An SQL expression whose sum goes into the ledger.
    checks: Sequence[Path] = ()  # Queries that refuse the file by returning a row.
    archive: str | None = None  # A strftime pattern on the data volume.
    optional: bool = False
    closed_days_setting: str | None = None
    several: Several | None = None  # What to do with the files that a wildcard matches.
    complete_when: int | str | timedelta | None = None  # A number of files, a marker's name, or a quiet time.
    sftp_conn_id: str = "sftp_default"
    aws_conn_id: str = "aws_default"
    warehouse_conn_id: str = "warehouse"
    # How a file is written: see Layout.
    encoding: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    day_first: bool | None = None
    nulls: Sequence[str] | None = None
    separator: str | None = None
    quoting: Literal["double", "backslash", "none"] | None = None
    date_format: str | None = None
    timezone: str | None = None
    footer: str | Sequence[str] | Literal[False] | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.partition in self.layout.names:  # The layout raises if it is declared wrongly.
            raise ValueError(
                f"Source {self.name}: the load fills {self.partition!r} with the file's period, so it cannot "
                "be read from the file too. Give that Column another name."
            )
        for mistakes in (self._place_mistakes(), self._time_mistakes(), self._wildcard_mistakes()):
            if mistake := next(mistakes, None):
                raise ValueError(f"Source {self.name}: {mistake}")

    def _place_mistakes(self) -> Iterator[str]:
        scheme = scheme_of(self.path)
        rest = self.path.removeprefix(f"{scheme}://")
        if scheme not in KINDS:
            yield f"{self.path!r} must look like /on/sftp, s3://bucket/key or file:///in/a/folder."
        if posixpath.normpath(rest) != rest or rest.endswith(".gz"):
            yield f"write {self.path!r} without './', '//' or '.gz'. A gzipped file is found under the plain name."
        if scheme == "file" and not rest.startswith("/"):
            yield f"{self.path!r} needs the whole path, as in file:///opt/airflow/incoming/NAME."
        if scheme == "s3" and not re.match(r"[\w.-]+/", rest):
            yield f"{self.path!r} must begin with a bucket, as in s3://bucket/NAME."
        for option, its_scheme in (("sftp_conn_id", ""), ("aws_conn_id", "s3")):
            if scheme != its_scheme and getattr(self, option) != getattr(Declaration, option):
                yield f"{option} is of no use for {self.path!r}. A path on S3 begins with s3://, one on SFTP with /."

    def _time_mistakes(self) -> Iterator[str]:
        if tells_apart(self.path, second=1):
            yield f"{self.path!r} has seconds in it, so only a file of exactly :00 would match. {USE_A_WILDCARD}"
        if not (tells_apart(self.path, year=2004) and tells_apart(self.path, month=12)):
            yield f"{self.path!r} gives several periods the same name. Put %Y, %m and %d in it, and %H for hours."
        for unit in ({"year": 2004}, {"month": 12}, {"day": 19}, {"hour": 14}, {"minute": 21}):
            if self.archive and tells_apart(self.path, **unit) and not tells_apart(self.archive, **unit):
                yield f"{self.archive!r} gives several periods the same name. Put the path's % codes in it."

    def _wildcard_mistakes(self) -> Iterator[str]:
        rule = self.complete_when
        if has_wildcard(posixpath.dirname(self.path)):
            yield f"{self.path!r} has a wildcard in a folder's name. Only the file's name may have one."
        if has_wildcard(self.path) and self.several not in ("newest", "all"):
            yield f"{self.path!r} can match several files. Say several='newest' or several='all'."
        if self.several and not has_wildcard(self.path):
            yield f"several= needs a * or ? in the path, and {self.path!r} has none."
        if self.several == "all" and rule is None:
            yield "say when all the files are there: complete_when=3, '_SUCCESS' or timedelta(minutes=10)."
        is_count = type(rule) is int and rule > 0 and (self.several or rule == 1)
        is_name = isinstance(rule, str) and re.fullmatch(r"[^*?/]+", rule)
        if not (rule is None or is_count or is_name or (isinstance(rule, timedelta) and rule > timedelta())):
            yield f"complete_when is {rule!r}. Give a number of files, a marker file's exact name, or a timedelta."

    def check_schedule(self, cadence: Cadence) -> None:
        """Each run needs a file of its own, and each file a run."""
        hourly = self.location.hourly
        if hourly and cadence.once_a_day:
            raise ValueError(
                f"Source {self.name}: {self.path!r} names an hour, but its DAG runs once a day at most, so the other "
                f"hours would never load. Use stackkit.hourly(), or * with several='all'. {USE_A_WILDCARD}"
            )
        if cadence.once_a_day:
            enough = tells_apart(self.path, day=13) or self._names_differ(cadence)
        else:
            enough = hourly and tells_apart(self.path, day=13) and (cadence.once_an_hour or "%M" in self.path)
        if not enough:
            raise ValueError(
                f"Source {self.name}: {self.path!r} gives several runs of its DAG the same file. "
                "Put %d in it for days, %H for hours and %M for minutes."
            )

    def _names_differ(self, cadence: Cadence) -> bool:
        today = date.today()
        paths = [self.location.expected(each).path for each in cadence.periods_of_days(today - timedelta(70), today)]
        return len(set(paths)) == len(paths)

    @property
    def layout(self) -> Layout:
        return Layout(**{field.name: getattr(self, field.name) for field in fields(Layout)})

    @property
    def location(self) -> Location:
        rule = self.complete_when
        return Location(
            self.name,
            self.path,
            {"": self.sftp_conn_id, "s3": self.aws_conn_id}.get(scheme_of(self.path), ""),
            self.warehouse_conn_id,
            self.table,
            self.several,
            count=rule if isinstance(rule, int) else 1,
            marker=rule if isinstance(rule, str) else None,
            quiet=rule.total_seconds() if isinstance(rule, timedelta) else 0,
        )

    def bounds(self, period: Period) -> tuple[datetime, datetime]:
        """The times that a file's rows may have. Days go from midnight, whenever the DAG runs."""
        if isinstance(hour := self.location.expected(period).key, datetime):
            return hour, hour + (period.end - period.start)
        first, after = period.local_start.date(), period.local_end.date()
        return datetime.combine(first, time(), period.zone), datetime.combine(after, time(), period.zone)

    def skip_reason(self, day: date) -> str | None:
        """Why it is fine for this day to have no file."""
        if self.optional:
            return f"The source {self.name} is optional."
        setting = self.closed_days_setting
        if setting and {day, day.weekday()} & closed_days(setting):
            return f"{day} is a closed day ({setting})."
        return None
