"""Delivers what waits for a channel, and keeps it until the channel has accepted it."""

import logging
import time
from collections.abc import Callable

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackops.airflow_compat.sessions import new_session

log = logging.getLogger(__name__)

PAUSE = 1.1  # Slack and Google Chat take one message a second.
FIRST_RETRY, LONGEST_RETRY = 5, 60
IDLE = 2

Deliver = Callable[[str, str, str], str | None]  # From a channel, a subject and a body to what went wrong.

# In turns, so that a message which a channel will never take holds up no other.
NEXT = text("""
    SELECT id, subject, body FROM stackkit.alert_outbox JOIN stackkit.alerts ON id = alert_id
    WHERE channel = :channel ORDER BY tried_at NULLS FIRST, id LIMIT 1
""")
DELIVERED = text("DELETE FROM stackkit.alert_outbox WHERE (alert_id, channel) = (:id, :channel)")
REFUSED = text("""
    UPDATE stackkit.alert_outbox SET tried_at = now(), problem = :problem WHERE (alert_id, channel) = (:id, :channel)
""")
STUCK = text("SELECT EXISTS (SELECT FROM stackkit.alert_outbox WHERE queued_at < now() - interval '15 minutes')")


class Courier:
    """Serves one channel, so that one which is down or slow delays no other."""

    def __init__(self, channel: str, deliver: Deliver) -> None:
        self.channel, self.deliver = channel, deliver
        self.retry = FIRST_RETRY

    def step(self) -> float:
        """Try one alert, and return the seconds to wait before the next."""
        with new_session() as session:
            alert = session.execute(NEXT, {"channel": self.channel}).first()
        if alert is None:
            return IDLE
        problem = self.deliver(self.channel, alert.subject, alert.body)
        with new_session() as session:
            outcome = {"id": alert.id, "channel": self.channel, "problem": problem}
            session.execute(REFUSED if problem else DELIVERED, outcome)
        if not problem:
            self.retry = FIRST_RETRY
            return PAUSE
        wait, self.retry = self.retry, min(2 * self.retry, LONGEST_RETRY)
        log.warning("%s did not take the alert %r: %s. Trying again.", self.channel, alert.subject, problem)
        return wait

    def serve(self) -> None:
        while True:
            try:
                wait = self.step()
            except Exception as error:
                log.warning("Could not work through the outbox of %s: %s", self.channel, error)
                wait = FIRST_RETRY
            time.sleep(wait)


def is_stuck(session: Session) -> bool:
    return bool(session.scalar(STUCK))
