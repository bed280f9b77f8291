"""When the generator may write, and what it then writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from itertools import chain

from sample_data import periods
from sample_data.folder import SftpFolder
from sample_data.periods import DAY, midnight

# The `sample_days` of the sample DAGs.
EARLIER_SALES, EARLIER_EVENTS = 3 * DAY, DAY

# An hour's run starts on the hour and is skipped if it finds no file.
EARLY = timedelta(minutes=1)


class Refused(Exception):
    pass


@dataclass
class Generator:
    folder: SftpFolder
    settings: Mapping[str, str]
    zone: tzinfo

    def supply(self, first_day: date, earlier_days: bool, now: datetime) -> int:
        """Write the files that fell due since the last call. One that was deleted does not come back."""
        with self.folder.locked():
            self._check_allowed()
            sales_from = midnight(first_day - EARLIER_SALES * earlier_days, self.zone)
            events_from = midnight(first_day - EARLIER_EVENTS * earlier_days, self.zone)
            done, until = self.folder.supplied_until() or sales_from, now + EARLY
            due = [
                *periods.sales(max(done, sales_from), until, self.zone),
                *periods.web_events(max(done, events_from), until),
            ]
            written = sum(map(self.folder.add, due))
            if due:
                self.folder.mark_supplied(until)
            return written

    def write(self, first: date, last: date, now: datetime) -> int:
        """Write those days' files, but for any that are there already."""
        if first > last:
            raise Refused(f"--from {first} is after --to {last}. Swap them.")
        if last >= (today := now.astimezone(self.zone).date()):
            raise Refused(f"{last} has not ended yet. The last complete day is {today - DAY}.")
        if first.year < 1970:
            raise Refused(f"{first} is too early for a file's date. Start in 1970 or later.")
        with self.folder.locked():
            self._check_allowed()
            start, end = midnight(first, self.zone), midnight(last + DAY, self.zone)
            files = chain(periods.sales(start, end, self.zone), periods.web_events(start, end))
            return sum(map(self.folder.add, files))

    def remove(self) -> int:
        with self.folder.locked():
            self.folder.stop("the samples were removed")
            return self.folder.remove_own()

    def _check_allowed(self) -> None:
        # Looked at even while off: real files that came and went in that time count too.
        stopped = self.folder.why_stopped()
        if (self.settings.get("SAMPLE_DATA") or "true").strip().lower() != "true":
            raise Refused(f"Sample data is off, because SAMPLE_DATA is {self.settings['SAMPLE_DATA']!r}.")
        for name in ("SFTP_HOST", "WAREHOUSE_URL"):
            if self.settings.get(name):
                raise Refused(f"Sample data is off, because {name} is set: it never goes near an external system.")
        if stopped:
            raise Refused(
                f"Sample data has stopped for good, because {stopped}. "
                "For more, start a second stack with its own COMPOSE_PROJECT_NAME and AIRFLOW_PORT."
            )
