"""Keeps one DAG's trouble from stopping the work on the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from stackops.pipelines import notes
from stackops.pipelines.view import View

log = logging.getLogger(__name__)

DEADLOCK = "40P01"


@contextmanager
def each_dag(view: View, dag_id: str, topic: str) -> Iterator[None]:
    """Commits. After an error it rolls back, and shows the problem with the DAG until the same work succeeds."""
    try:
        yield
        notes.set_problem(view, dag_id, topic, None)
        view.session.commit()
    except Exception as error:
        view.session.rollback()
        if getattr(getattr(error, "orig", None), "pgcode", None) == DEADLOCK:
            raise  # It only met somebody else's change, and the next round comes soon.
        log.exception("The keeper failed at %s for %s.", topic, dag_id)
        reason = f"The keeper failed at {topic}: {(str(error) or type(error).__name__).splitlines()[0]}"
        notes.set_problem(view, dag_id, topic, reason)
    view.session.commit()
