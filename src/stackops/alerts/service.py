"""The keeper's threads for alerts: one that finds them, one for each channel, and one for the heartbeat."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Thread

from airflow.configuration import conf
from sqlalchemy.exc import DataError
from sqlalchemy.orm import Session

from stackkit import settings
from stackkit.alerts import spool
from stackops import liveness
from stackops.airflow_compat.alerts import forget_deleted_runs
from stackops.airflow_compat.sessions import new_session
from stackops.alerts import channels, disks, failures, health, outbox, store, transports, waits
from stackops.alerts.dags import Dags
from stackops.alerts.store import Alert, Kind

log = logging.getLogger(__name__)

ROUND, SLOW_ROUND = 5, 60
LONGEST_ROUND = 600
OUTAGE = 180  # Seconds without the database before that is reported.
BLIND = timedelta(minutes=2)


def start() -> None:
    spool.FOLDER.mkdir(parents=True, exist_ok=True)
    finder = Finder()
    couriers = [outbox.Courier(name, channels.deliver).serve for name in channels.names()]
    for work in (finder.serve, Watchdog(finder).serve, *couriers):
        Thread(target=work, daemon=True).start()


class Finder:
    def __init__(self) -> None:
        self.reached_database_at = time.monotonic()
        self.all_well = False
        self.was_away = True
        self.tidied_at = -float("inf")

    def serve(self) -> None:
        while True:
            liveness.beat("alerts", within=LONGEST_ROUND)
            try:
                self.step(datetime.now(UTC))
            except Exception as error:
                self.was_away, self.all_well = True, False
                log.warning("Could not look for alerts: %s", error)
            time.sleep(ROUND)

    def step(self, now: datetime) -> None:
        with new_session() as session:
            if self.was_away:
                store.renew_patience(session)
                session.commit()
            dags = Dags(session)
            parts: dict[str, Callable[[], None]] = {
                "messages": lambda: _take_notes(session),
                "unhealthy services": lambda: store.replace(session, Kind.SERVICE, health.unhealthy(now.timestamp())),
                "restarted services": health.report_restarts,
                "failed runs": lambda: failures.find(session, dags, now),
                "late runs and import errors": lambda: waits.find(session, dags, now),
            }
            broken = [alert for name, part in parts.items() if (alert := _try(session, name, part))]
            store.replace(session, Kind.FINDER, broken)
            store.release(session, channels.names())
            if time.monotonic() - self.tidied_at > 3600:
                store.tidy(session)
                forget_deleted_runs(session)
                self.tidied_at = time.monotonic()
            all_well = not broken and not outbox.is_stuck(session)
        self.reached_database_at, self.was_away, self.all_well = time.monotonic(), False, all_well


def _try(session: Session, name: str, part: Callable[[], None]) -> Alert | None:
    """One part's trouble stops no other, and is an alert itself."""
    try:
        part()
        session.commit()
    except Exception as error:
        session.rollback()
        log.exception("Could not look for %s.", name)
        body = f"{type(error).__name__}: see `docker compose logs airflow-keeper`. Until then, they alert nobody."
        return Alert(Kind.FINDER, name, f"The keeper cannot look for {name}", body, patience=BLIND)
    return None


def _take_notes(session: Session) -> None:
    for path in spool.waiting():
        try:
            store.take(session, spool.Note.from_json(written := path.read_bytes()))
            session.commit()
        except (ValueError, TypeError, OverflowError, DataError):  # It must not hold up those behind it.
            session.rollback()
            body = f"It said: {written.decode(errors='replace')}"
            store.raise_alert(session, Alert(Kind.MESSAGE, path.name, "An alert could not be read", body))
            session.commit()
        path.unlink()


class Watchdog:
    """What must go on while the finder waits for a database that does not answer."""

    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        self.told: set[str] = set()  # The channels that know of the present outage.

    def serve(self) -> None:
        while True:
            time.sleep(SLOW_ROUND)
            for part in (self.report_outage, self.beat, self.watch_disk):
                try:
                    part()
                except Exception as error:
                    log.warning("%s failed: %s", part.__name__, transports.explain(error))

    def report_outage(self) -> None:
        if time.monotonic() - self.finder.reached_database_at < OUTAGE:
            self.told.clear()
            return
        subject = "The metadata database does not answer"
        body = "Nothing runs until it is back. See `scripts/stack status` and `docker compose logs postgres`."
        log.error("ALERT: %s\n%s", subject, body)
        self.told |= {name for name in set(channels.names()) - self.told if not channels.deliver(name, subject, body)}

    def beat(self) -> None:
        recent = time.monotonic() - self.finder.reached_database_at < SLOW_ROUND
        if (url := settings.get("ALERT_HEARTBEAT_URL")) and self.finder.all_well and recent:
            transports.call_heartbeat(url)

    def watch_disk(self) -> None:
        disks.watch(Path(conf.get_mandatory_value("logging", "base_log_folder")), "Docker's volumes")
