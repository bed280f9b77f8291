"""Leaves out most of the keeper's rounds while nothing happens."""

import time

from sqlalchemy import text

from stackops.airflow_compat import activity
from stackops.keeper import reruns
from stackops.pipelines.view import View

LONGEST_REST = 10  # For what only the clock brings, and what the signs miss.
LAST_REQUEST = text("SELECT max(id) FROM stackkit.requests")


class Pacer:
    def __init__(self) -> None:
        self.seen: object = None  # The signs from before the last round, if that left nothing to do.
        self.due = 0.0

    def keep_up(self, view: View) -> bool:
        signs = activity.latest(view.session), view.session.scalar(LAST_REQUEST)
        view.session.commit()  # The round may have to wait for its turn.
        if signs == self.seen and time.monotonic() < self.due:
            return False
        self.seen = None
        if not (busy := reruns.keep_up(view)):
            self.seen, self.due = signs, time.monotonic() + LONGEST_REST
        return busy
