"""Backfills, and Re-runs from the page. A plan is stored, so it goes on whether or not anyone watches."""

import json
from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import text

from stackkit.periods import Period
from stackops.airflow_compat import run_control
from stackops.pipelines import plan_status, requests
from stackops.pipelines.selection import Order as Order
from stackops.pipelines.selection import Refused as Refused
from stackops.pipelines.selection import Selection, select
from stackops.pipelines.selection import days as days
from stackops.pipelines.view import NOT_YET_JUDGED, View

ONE_AT_A_TIME = text("LOCK TABLE stackkit.plans IN SHARE ROW EXCLUSIVE MODE")
CREATE = text("""
    INSERT INTO stackkit.plans (dag_id, ordered, periods, paused, who)
    VALUES (:dag_id, CAST(:ordered AS jsonb), CAST(:periods AS jsonb), CAST(:paused AS text[]), :who) RETURNING id
""")
SAME = text("SELECT id FROM stackkit.plans WHERE outcome IS NULL AND ordered = CAST(:ordered AS jsonb) ORDER BY id")
GET = text("SELECT * FROM stackkit.plans WHERE id = :id")
OPEN = text("""
    SELECT id, dag_id, who, created_at, total, unstarted, asked FROM stackkit.plans p, LATERAL (
        SELECT count(*) AS total, count(*) FILTER (WHERE started_at IS NULL) AS unstarted,
               coalesce(array_agg(DISTINCT dag_id), '{}') AS asked
        FROM stackkit.requests WHERE plan_id = p.id
    ) AS r WHERE outcome IS NULL ORDER BY id
""")
END = text("UPDATE stackkit.plans SET outcome = :outcome WHERE id = :id AND outcome IS NULL")
WITHDRAW = text("DELETE FROM stackkit.requests WHERE plan_id = :id AND started_at IS NULL")
STARTED_BY = text("""
    SELECT plan_id FROM stackkit.requests WHERE dag_id = :dag_id AND period_key = :key AND plan_id IS NOT NULL
      AND started_at >= :queued_at - interval '10 seconds' ORDER BY id DESC LIMIT 1
""")


class NoSuchPlan(LookupError):
    pass


def preview(view: View, order: Order, visible: Collection[str] | None = None) -> dict[str, Any]:
    described = plan_status.describe(view, _checked(view, order), _or_all(view, visible))
    stopped = {dag["dag_id"] for dag in described["dags"] if dag["paused"] and dag["dag_id"] != order.dag_id}
    paused = sorted({*described["paused"], *stopped})
    return described | {"id": None, "status": "preview", "blocked_by": None, "paused": paused}


def create(view: View, order: Order, who: str) -> tuple[int, bool]:
    """Its id, and whether the same order was running already."""
    ordered = json.dumps(asdict(order), default=str)
    view.session.execute(ONE_AT_A_TIME)
    for same in view.session.scalars(SAME, {"ordered": ordered}).all():
        if (found := status(view, same)["status"]) == "running":
            return same, True
        # The new plan tries the failed periods of a blocked one again.
        _end(view, same, "done" if found == "done" else "cancelled")
        view = View(view.session)
    selection = _checked(view, order)
    periods = {
        dag_id: {view.store.key(dag_id, period).isoformat(): role for period, role in roles.items()}
        for dag_id, roles in selection.roles.items()
    }
    fields = {"dag_id": order.dag_id, "ordered": ordered, "periods": json.dumps(periods), "who": who}
    plan_id = view.session.execute(CREATE, fields | {"paused": selection.paused}).scalar_one()
    reason = f"Backfill {plan_id} of {order.dag_id}, by {who}."
    for dag_id, roles in selection.roles.items():
        conf = order.conf if dag_id == order.dag_id else None
        # A run that is under way will do, unless it was to have another conf, or its digests may stop the cascade.
        active = {period: view.tracker.row(dag_id, period).record.active for period in roles if roles[period] == "run"}
        chosen = [period for period, run in active.items() if conf or not run or run.repeat]
        any_run = not (order.rerun or order.stale or conf)
        requests.add(view, dag_id, chosen, reason, who=who, plan_id=plan_id, conf=conf, any_run_will_do=any_run)
    return plan_id, False


def status(view: View, plan_id: int, visible: Collection[str] | None = None) -> dict[str, Any]:
    """As its periods stand now. One that was done is running again while a later correction passes through them."""
    plan = view.session.execute(GET, {"id": plan_id}).first()
    if plan is None or (visible is not None and plan.dag_id not in visible):
        raise NoSuchPlan(plan_id)
    if plan.dag_id not in view.graph.signatures and not plan.outcome:
        reason = "Its file is gone, or its periods can no longer be worked out."
        blocker = {"dag_id": plan.dag_id, "label": "", "state": "unknown", "reason": reason}
        return {"id": plan_id, "status": "blocked", "blocked_by": blocker, "paused": [], "dags": []}
    roles = {
        dag_id: {
            place[1]: role
            for key, role in sorted(plan.periods[dag_id].items())
            if (place := view.store.place(dag_id, datetime.fromisoformat(key)))
        }
        for dag_id in view.graph.order
        if dag_id in plan.periods
    }
    described = plan_status.describe(view, Selection(roles, plan.paused), _or_all(view, visible))
    if plan.outcome == "cancelled":
        described |= {"status": plan.outcome, "blocked_by": None}
    return described | {"id": plan_id}


def goes_on(view: View, plan_id: int) -> bool:
    """Whether runs of its own may still come."""
    plan = view.session.execute(GET, {"id": plan_id}).one()
    return plan.outcome != "done" and status(view, plan_id)["status"] == "running"


def cancel(view: View, dag_ids: Collection[str]) -> list[str]:
    """Drop what has not started of the open plans of these DAGs. Returns the DAGs that they were to run."""
    found = [plan for plan in view.session.execute(OPEN) if plan.dag_id in dag_ids or set(plan.asked) & set(dag_ids)]
    for plan in found:
        _end(view, plan.id, "cancelled")
    return sorted({name for plan in found for name in (plan.dag_id, *plan.asked)})


def open_plans(view: View) -> list[dict[str, Any]]:
    """`left` of its `total` runs have yet to start."""
    return [
        {name: getattr(plan, name) for name in ("id", "dag_id", "who", "created_at", "total")}
        | {"left": plan.unstarted}
        for plan in view.session.execute(OPEN)
    ]


def close_finished(view: View) -> None:
    for plan in open_plans(view):
        if not plan["left"] and (outcome := status(view, plan["id"])["status"]) != "running":
            _end(view, plan["id"], outcome)


def plan_of(view: View, dag_id: str, period: Period) -> int | None:
    """The plan that started the period's deciding run."""
    if (run := view.run(dag_id, period)) is None:
        return None
    values = {"dag_id": dag_id, "key": view.store.key(dag_id, period), "queued_at": run.queued_at}
    return view.session.scalar(STARTED_BY, values)


def _checked(view: View, order: Order) -> Selection:
    if order.rerun and order.stale:
        raise Refused("Choose between running all days again and running only the stale ones.")
    selection = select(view, order)
    if view.changes.postponed & {order.dag_id, *selection.roles}:
        raise Refused(f"{NOT_YET_JUDGED} Try again in a minute.")
    for dag_id, roles in selection.roles.items():
        entry = view.entry(dag_id)
        if dag_id == order.dag_id or "run" in roles.values():
            if entry.import_error:
                raise Refused(f"The file of {dag_id} cannot be imported, so nothing would run: see `stack check`.")
            if entry.paused:
                raise Refused(f"{dag_id} is paused, so nothing would run: switch it on in the UI, then try again.")
            if not entry.outline.scheduled and not (order.rerun or order.stale):
                raise Refused(f"{dag_id} has no schedule, so it has no days to backfill.")
    if order.conf:
        try:
            run_control.check_conf(view.session, order.dag_id, order.conf)
        except ValueError as error:
            raise Refused(f"{order.dag_id} does not accept that conf: {error}") from None
    return selection


def _end(view: View, plan_id: int, outcome: str) -> None:
    view.session.execute(WITHDRAW, {"id": plan_id})
    view.session.execute(END, {"id": plan_id, "outcome": outcome})


def _or_all(view: View, visible: Collection[str] | None) -> Collection[str]:
    return {*view.graph.outlines, *view.graph.links_to} if visible is None else visible
