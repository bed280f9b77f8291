"""The `airflow-keeper` service. Each chore compares state, so a restart or a missed round loses nothing."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from threading import Thread

from stackkit import settings
from stackops import errors, liveness
from stackops.airflow_compat import run_control, run_history
from stackops.airflow_compat.sessions import new_session
from stackops.alerts import service as alerts_service
from stackops.keeper import housekeeping
from stackops.keeper.databricks import cancel_unwatched_runs
from stackops.keeper.files import FileWatcher
from stackops.keeper.gaps import fill_gaps
from stackops.keeper.reparse import Reparser
from stackops.keeper.reruns import keep_up
from stackops.pipelines import plans
from stackops.pipelines.view import View

log = logging.getLogger("stackops.keeper")
Chore = Callable[[View], bool | None]  # True asks for the next round to come soon.

MINUTE, HOUR = 60, 3600
SOON = 0.5


def repeat(seconds: float, within: float, *chores: Chore, proof: Path | None = None) -> None:
    """A round that takes longer than `within` seconds counts as hung, and gets the service restarted."""
    while True:
        liveness.beat(chores[0].__name__, within=within + seconds)
        failed = hurry = False
        for chore in chores:
            try:
                with new_session() as session:
                    hurry |= chore(View(session)) is True
            except Exception:
                failed = True
                log.exception("The chore %s failed, and will be tried again.", chore.__name__)
        if proof and not failed:
            proof.touch()
        time.sleep(SOON if hurry else seconds)


def tidy_backfills(view: View) -> None:
    run_control.tidy_backfills(view.session)


def main() -> None:
    os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "server"  # Connections come straight from the database.
    alerts_service.start()
    with new_session() as session:
        run_history.index_changes(session)
    # A thread for each line: a slow server or a long clean-up must not hold up the links.
    for line in [
        (settings.get("INTAKE_WATCH_INTERVAL"), 6 * HOUR, FileWatcher().watch),
        (3, 10 * MINUTE, Reparser().reparse, tidy_backfills, plans.close_finished),
        (60, 6 * HOUR, fill_gaps, housekeeping.when_due),
        (20, 6 * HOUR, cancel_unwatched_runs),
    ]:
        Thread(target=repeat, args=line, daemon=True).start()
    repeat(2, 15 * MINUTE, keep_up, proof=Path("/tmp/alive"))


errors.run(main)
