"""The `airflow-keeper` service. Each chore compares state, so a restart or a missed round loses nothing."""

import logging
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from threading import Event, Thread

from sqlalchemy.exc import OperationalError

from stackkit import alerts, settings
from stackkit.airflow_compat.databricks_provider import read_connections_from_the_database
from stackops import errors, liveness
from stackops.airflow_compat import run_control, run_history
from stackops.airflow_compat.sessions import new_session
from stackops.alerts import service as alerts_service
from stackops.keeper import housekeeping, uploads
from stackops.keeper.databricks import cancel_unwatched_runs
from stackops.keeper.files import FileWatcher
from stackops.keeper.gaps import fill_gaps
from stackops.keeper.pacing import Pacer
from stackops.keeper.reparse import Reparser
from stackops.pipelines import plans
from stackops.pipelines.view import View
from stackops.task_logs.copying import Copier

log = logging.getLogger("stackops.keeper")
Chore = Callable[[View], bool | None]  # True asks for the next round to come soon.

MINUTE, HOUR = 60, 3600
SOON = 0.5


def repeat(seconds: float, within: float, *chores: Chore, proof: Path | None = None, news: Event | None = None) -> None:
    """A round that takes longer than `within` seconds counts as hung, and gets the service restarted.

    `news` brings the next round at once.
    """
    news = news or Event()
    fine: dict[Chore, bool] = {}
    while True:
        liveness.beat(chores[0].__name__, within=within + seconds)
        hurry = False
        for chore in chores:
            name, was_fine, fine[chore] = chore.__name__, fine.get(chore), False
            try:
                with new_session() as session:
                    hurry |= chore(View(session)) is True
            except OperationalError:  # Postgres has an alert of its own.
                log.exception("The chore %s could not use the database, and will be tried again.", name)
            except Exception:
                log.exception("The chore %s failed, and will be tried again.", name)
                subject, advice = (
                    f"The keeper's chore {name} keeps failing",
                    "See `docker compose logs airflow-keeper`.",
                )
                alerts.send(subject, advice, key=f"keeper/{name}", after=timedelta(minutes=5))
            else:
                fine[chore] = True
                if not was_fine:
                    alerts.resolve(f"keeper/{name}")
        if proof and all(fine.values()):
            proof.touch()
        news.wait(SOON if hurry else seconds)
        news.clear()


def index_changes(view: View) -> None:
    run_history.index_changes(view.session)


def tidy_backfills(view: View) -> None:
    run_control.tidy_backfills(view.session)


def main() -> None:
    read_connections_from_the_database()
    alerts_service.start()
    # A thread for each line: a slow server or a long clean-up must not hold up the links.
    for line in [
        (settings.get("INTAKE_WATCH_INTERVAL"), 6 * HOUR, FileWatcher().watch),
        (3, 10 * MINUTE, Reparser().reparse, tidy_backfills, plans.close_finished),
        (60, 6 * HOUR, fill_gaps, index_changes, housekeeping.when_due),
        (20, 6 * HOUR, cancel_unwatched_runs),
        *([(30, 6 * HOUR, Copier().copy_logs)] if settings.get("LOGS_REMOTE") else []),
    ]:
        Thread(target=repeat, args=line, daemon=True).start()
    news = Event()
    Thread(target=uploads.serve, args=[news.set], daemon=True).start()
    repeat(2, 15 * MINUTE, Pacer().keep_up, proof=Path("/tmp/alive"), news=news)


errors.run(main)
