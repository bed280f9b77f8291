"""Whether there is a recent backup."""

import json
import time
from collections.abc import Iterator

from stackctl.backups import folder
from stackctl.errors import Problem
from stackctl.machine import Finding
from stackctl.stack import Stack

HOUR = 3600
OVERDUE = 26 * HOUR  # A night, and the retry after it.
FIX = "Run `scripts/stack backup`, and see why the nightly one is missing: docker compose logs backup"


def age(stack: Stack) -> Iterator[Finding]:
    taken = [path.stat().st_mtime for path in folder(stack).glob("*.tar")]
    since = time.time() - max(taken, default=0)
    what = f"{since / HOUR:.0f} hours old" if taken else f"none in {folder(stack)}"
    if stack.settings.get("BACKUP_KEEP") == "0":
        yield Finding("last backup", f"{what}; nightly backups are switched off")
    elif since < OVERDUE:
        yield Finding("last backup", what)
    elif (first_start := _first_start(stack)) is None:
        yield Finding("last backup", what, "Start the stack, which takes a missed backup at once.")
    elif time.time() - first_start < OVERDUE:
        yield Finding("last backup", f"{what}; this stack is too new for a nightly one")
    else:
        yield Finding("last backup", what, FIX)


def _first_start(stack: Stack) -> float | None:
    try:
        return json.loads(stack.exec("airflow-scheduler", "cat", "/run/secrets/airflow/first_start").stdout)["at"]
    except Problem:
        return None
