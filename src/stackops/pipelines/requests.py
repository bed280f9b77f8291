"""The keeper's queue. Whoever wants a period run asks here, so no two can race to start it."""

import json
from collections.abc import Iterable
from typing import Any

from sqlalchemy import text

from stackkit.periods import Period
from stackops.pipelines.graph import Place
from stackops.pipelines.view import View

KEEPER = "keeper"
STARTING = "starting runs"  # The topic of the problem that a DAG has when the keeper cannot.

ADD = text("""
    INSERT INTO stackkit.requests (dag_id, period_key, plan_id, reason, who, conf, any_run_will_do)
    SELECT :dag_id, unnest(CAST(:keys AS timestamptz[])), :plan_id, :reason, :who, CAST(:conf AS jsonb), :any_run
""")
NEW_VERSION = text("""
    INSERT INTO stackkit.file_versions AS f VALUES (:dag_id, :task_id, :key, :signature)
    ON CONFLICT (dag_id, task_id, period_key) DO UPDATE SET signature = :signature WHERE f.signature <> :signature
    RETURNING 1
""")
TAKE = text("""
    UPDATE stackkit.requests SET started_at = clock_timestamp()
    WHERE dag_id = :dag_id AND period_key = :key AND started_at IS NULL
    RETURNING id, reason, who, conf, (SELECT p.dag_id FROM stackkit.plans p WHERE p.id = plan_id) AS ordered_dag
""")
RUN_BY_OTHERS = text("""
    UPDATE stackkit.requests r SET started_at = clock_timestamp() FROM stackkit.periods p
    WHERE r.started_at IS NULL AND r.any_run_will_do AND p.requested
      AND (p.dag_id, p.period_key) = (r.dag_id, r.period_key) AND (p.under_way OR p.ended_at > r.created_at)
    RETURNING r.dag_id, r.period_key
""")
ASKED_DAGS = text("SELECT DISTINCT dag_id FROM stackkit.requests WHERE plan_id IS NOT NULL")


def add(
    view: View,
    dag_id: str,
    periods: Iterable[Period],
    reason: str,
    *,
    who: str = KEEPER,
    plan_id: int | None = None,
    conf: dict[str, Any] | None = None,
    any_run_will_do: bool = False,
) -> None:
    """A period that is under way runs again afterwards, unless `any_run_will_do`."""
    what = {"dag_id": dag_id, "keys": [view.store.key(dag_id, period) for period in periods]}
    how = {"conf": None if conf is None else json.dumps(conf), "any_run": any_run_will_do}
    view.session.execute(ADD, what | how | {"plan_id": plan_id, "reason": reason, "who": who})


def rerun_for_file(view: View, dag_id: str, task_id: str, period: Period, signature: str, reason: str) -> bool:
    """Once for each version of the file. False if this one has had its run."""
    news = {"dag_id": dag_id, "task_id": task_id, "key": view.store.key(dag_id, period), "signature": signature}
    if is_new := view.session.execute(NEW_VERSION, news).first() is not None:
        add(view, dag_id, [period], reason)
    return is_new


def take(view: View, dag_id: str, period: Period) -> list[Any]:
    """The period's open requests, oldest first. One run answers them all."""
    rows = view.session.execute(TAKE, {"dag_id": dag_id, "key": view.store.key(dag_id, period)})
    return sorted(rows, key=lambda row: row.id)


def close_those_run_by_others(view: View) -> set[Place]:
    return {place for row in view.session.execute(RUN_BY_OTHERS) if (place := view.store.place(*row))}


def backfilled_dags(view: View) -> set[str]:
    return set(view.session.scalars(ASKED_DAGS))
