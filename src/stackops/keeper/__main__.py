"""The `airflow-keeper` service. Each chore compares state, so a restart or a missed round loses nothing."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from threading import Thread

from airflow.utils.session import create_session

from stackops import errors
from stackops.keeper import housekeeping
from stackops.keeper.backfills import tidy_backfills
from stackops.keeper.files import watch_files
from stackops.keeper.follow import follow
from stackops.keeper.gaps import fill_gaps
from stackops.keeper.record import Recorder
from stackops.keeper.rekey import rekey
from stackops.keeper.reparse import Reparser
from stackops.pipelines.looking import View
from stackops.settings import whole_number

log = logging.getLogger("stackops.keeper")
Chore = Callable[[View], None]


def repeat(seconds: float, *chores: Chore, proof: Path | None = None) -> None:
    while True:
        failed = False
        for chore in chores:
            try:
                with create_session(scoped=False) as session:
                    chore(View(session))
            except Exception:
                failed = True
                log.exception("The chore %s failed, and will be tried again.", chore.__name__)
        if proof and not failed:
            proof.touch()
        time.sleep(seconds)


def main() -> None:
    os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "server"  # Connections come straight from the database.
    # A slow server or a long clean-up must not hold up the links.
    for seconds, *chores in [
        (whole_number("INTAKE_WATCH_INTERVAL", 30), watch_files),
        (3, Reparser().reparse),
        (60, rekey, fill_gaps, housekeeping.when_due),
    ]:
        Thread(target=repeat, args=[seconds, *chores], daemon=True).start()
    repeat(2, Recorder().record, follow, tidy_backfills, proof=Path("/tmp/alive"))


errors.run(main)
