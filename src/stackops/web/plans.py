"""The graph of DAGs, the state of their periods, and backfills, for the CLI."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException
from pydantic import BaseModel

from stackkit.periods import Period
from stackops.airflow_compat.logins import GetUserDep
from stackops.pipelines import harmless, plans, selection
from stackops.pipelines.outline import no_such_dag
from stackops.pipelines.plan_status import period_json
from stackops.pipelines.selection import Order, Refused
from stackops.pipelines.states import PeriodState
from stackops.pipelines.view import View
from stackops.web import access
from stackops.web.access import CurrentView, ReadableDags, VisibleDags, WritingView

router = APIRouter()


def _require_token(authorization: Annotated[str, Header()] = "") -> None:
    # A browser sends its login cookie also with a request from another site, but never this header.
    if not authorization.lower().startswith("bearer "):
        raise HTTPException(401, "This needs a token in the header Authorization.")


@router.get("/graph")
def graph(readable: ReadableDags, view: CurrentView) -> dict[str, Any]:
    links = [
        {"dag_id": dag_id, "task_id": task_id, "upstream": link.upstream, "follow": link.follow}
        for dag_id, entry in view.catalog.entries.items()
        if dag_id in readable
        for task_id, link in entry.outline.links.items()
    ]
    return {"links": links}


@router.get("/plan")
def runs_of_days(
    visible: VisibleDags,
    view: CurrentView,
    dag_id: str,
    first: date | None = None,
    last: date | None = None,
    upstream: bool = False,
    downstream: bool = False,
) -> dict[str, Any]:
    with _about(view, visible, dag_id):
        periods, _ = selection.in_range(view, Order(dag_id, first, last, upstream, downstream))
    if not periods.keys() <= visible:
        raise HTTPException(403, f"{dag_id} is linked to a DAG that you may not see.")
    dags = [
        {
            "dag_id": name,
            "paused": view.entry(name).paused,
            "import_error": view.entry(name).import_error,
            "scheduled": view.entry(name).outline.scheduled,
            "periods": [_run_json(view, name, period, states[period], visible) for period in sorted(states)],
        }
        for name, states in view.states(periods).items()
    ]
    return {"dags": dags}


@router.get("/stale")
def stale(visible: VisibleDags, view: CurrentView, dag_id: str | None = None) -> dict[str, Any]:
    problems = {name: each for name, each in view.problems().items() if name in visible and dag_id in (None, name)}
    if dag_id is not None:
        _require_dag(view, visible, dag_id)
        if problem := view.entry(dag_id).outline.schedule_problem:
            problems.setdefault(dag_id, [problem])
    periods = [
        {"dag_id": name} | period_json(view, name, period, state, visible)
        for name, period, state in view.not_right(dag_id)
        if name in visible
    ]
    return {"periods": periods, "problems": problems}


class Declaration(BaseModel):
    dag_id: str
    every_change: bool = False
    dry_run: bool = False


@router.post("/harmless", dependencies=[Depends(_require_token)])
def declare_harmless(asked: Declaration, user: GetUserDep, visible: VisibleDags, view: WritingView) -> dict[str, Any]:
    with _about(view, visible, asked.dag_id):
        access.require_may_edit(user, visible, [asked.dag_id])
        return harmless.declare(view, who=user.get_name(), **asked.model_dump())


@router.post("/harmless/undo", dependencies=[Depends(_require_token)])
def undo_harmless(asked: Declaration, user: GetUserDep, visible: VisibleDags, view: WritingView) -> dict[str, bool]:
    _require_dag(view, visible, asked.dag_id)
    access.require_may_edit(user, visible, [asked.dag_id])
    if not view.code.undo_harmless(asked.dag_id):
        raise HTTPException(400, f"No change to {asked.dag_id} has been declared harmless.")
    return {"undone": True}


@router.post("/plans/preview")
def preview(order: Order, visible: VisibleDags, view: CurrentView) -> dict[str, Any]:
    with _about(view, visible, order.dag_id):
        _require_linked_dags(view, visible, order)
        return plans.preview(view, order, visible)


@router.post("/plans/cancel", dependencies=[Depends(_require_token)])
def cancel(order: Order, user: GetUserDep, visible: VisibleDags, view: WritingView) -> dict[str, list[str]]:
    _require_dag(view, visible, order.dag_id)
    dag_ids = view.graph.linked(order.dag_id, upstream=order.upstream, downstream=order.downstream) & visible
    access.require_may_edit(user, visible, [order.dag_id])
    if not (cancelled := plans.cancel(view, dag_ids)):
        raise HTTPException(400, f"No backfill of {', '.join(sorted(dag_ids))} is running.")
    access.require_may_edit(user, visible, cancelled)  # If it raises, nothing is committed.
    return {"cancelled": cancelled}


@router.post("/plans", dependencies=[Depends(_require_token)])
def create(order: Order, user: GetUserDep, visible: VisibleDags, view: WritingView) -> dict[str, Any]:
    with _about(view, visible, order.dag_id):
        _require_linked_dags(view, visible, order)
        access.require_may_edit(user, visible, [order.dag_id])
        access.require_may_start(user, visible, plans.preview(view, order))
        plan_id, attached = plans.create(view, order, user.get_name())
    view.session.commit()
    return plans.status(access.one_moment(view.session), plan_id, visible) | {"attached": attached}


@router.get("/plans/{plan_id}")
def status(plan_id: int, visible: VisibleDags, view: CurrentView) -> dict[str, Any]:
    try:
        return plans.status(view, plan_id, visible)
    except plans.NoSuchPlan:
        raise HTTPException(404, f"There is no backfill {plan_id}.") from None


@contextmanager
def _about(view: View, visible: set[str], dag_id: str) -> Iterator[None]:
    _require_dag(view, visible, dag_id)
    try:
        yield
    except Refused as refusal:
        raise HTTPException(400, str(refusal)) from None


def _require_dag(view: View, visible: set[str], dag_id: str) -> None:
    if dag_id not in visible or not view.catalog.get(dag_id):
        raise HTTPException(404, no_such_dag(dag_id, visible & view.catalog.entries.keys()))


def _require_linked_dags(view: View, visible: set[str], order: Order) -> None:
    """Before anything can be said about them, even that they are paused."""
    if order.upstream or order.downstream:
        periods, paused = selection.in_range(view, order, skip_paused=True)
        if not {*periods, *paused} <= visible:
            raise HTTPException(403, f"{order.dag_id} is linked to a DAG that you may not see.")


def _run_json(view: View, dag_id: str, period: Period, state: PeriodState, visible: set[str]) -> dict[str, Any]:
    """With `state` in Airflow's words, and ours as `status`."""
    run = view.run(dag_id, period)
    word = run.state if run and state.state not in ("queued", "waiting", "running") else state.state
    stale = bool(run and run.finished) and (state.flaw == "stale" or state.will_rerun)
    return period_json(view, dag_id, period, state, visible) | {"state": word, "status": state.state, "stale": stale}
