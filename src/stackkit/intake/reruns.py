"""Which periods the ledger wants run again, and which it holds back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from stackkit.intake.ledger import BY_RUNS, TO_RUN, LedgerEntry

FIRST_RETRY = 30  # Seconds. Each later one comes four times as late.


class Rerun(NamedTuple):
    signature: str  # A period runs again once for each.
    reason: str


def rerun_for(entries: Sequence[LedgerEntry], failed: bool, now: datetime) -> Rerun | None:
    """From a period's entries, newest first. `failed` is whether its last run did, though the store answers now."""
    outage = list(takewhile(lambda entry: entry.outcome == "unreachable", entries))
    last = next(iter(entries[len(outage) :]), None)
    if last and last.outcome in TO_RUN:
        cause, reason = last, last.detail or ""
    elif outage and failed:
        cause, reason = outage[-1], "Its files can be reached again."
    else:
        return None
    waited = (now - cause.recorded_at).total_seconds()
    if failed and waited >= FIRST_RETRY:
        return Rerun(f"{cause.token} retry {int(math.log(waited / FIRST_RETRY, 4))}", reason)
    return Rerun(cause.token, reason)


def forgotten_run(entries: Sequence[LedgerEntry], gaps: Sequence[tuple[datetime, datetime]]) -> Rerun | None:
    """Airflow was restored from a backup, and knows nothing of the runs in these gaps. Their readers must follow."""
    attempt = next((entry for entry in entries if entry.outcome in BY_RUNS), None)
    if attempt and any(start < attempt.recorded_at <= end for start, end in gaps):
        return Rerun(f"{attempt.token} restored", "It ran after the backup from which Airflow was restored.")
    return None
