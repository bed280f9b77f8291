"""The Pipelines page: its files, and the answers that it asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException
from fastapi.responses import FileResponse
from pydantic import BaseModel

from stackkit.periods import DAY
from stackops.airflow_compat import logins
from stackops.airflow_compat.logins import GetUserDep, get_user
from stackops.pipelines import plans
from stackops.pipelines.outline import no_such_dag
from stackops.pipelines.view import View
from stackops.web import access
from stackops.web.access import CurrentView, VisibleDags, WritingView
from stackops.web.page import causes, deployed, facts, grid, reruns

router = APIRouter(prefix="/pipelines", dependencies=[Depends(get_user)])

FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
HEADERS = {
    "Content-Security-Policy": ("default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
MOST_EXPLAINED = 48  # Runs of one day.


def _require_own_page(
    x_requested_with: Annotated[str, Header()] = "",
    sec_fetch_site: Annotated[str, Header()] = "same-origin",
) -> None:
    # The login is a cookie, which also goes with requests from a site on another port or subdomain.
    # Such a site cannot add a header. If CORS is set to let it, the browser still says who is asking.
    if x_requested_with != "pipelines" or sec_fetch_site != "same-origin":
        raise HTTPException(403, "Only the Pipelines page may ask for this. Scripts use `stack backfill`.")


class RerunRequest(BaseModel):
    dag_id: str
    first: date
    last: date
    digest: str


@router.get("/api/grid")
def whole_grid(
    user: GetUserDep,
    visible: VisibleDags,
    view: CurrentView,
    first: date | None = None,
    last: date | None = None,
    unlinked: bool = False,
) -> dict[str, Any]:
    last = last or datetime.now(UTC).date()
    with _refusing():
        days = grid.days(first or max(last, date(1971, 1, 28)) - 27 * DAY, last)
    rows = grid.rows(view, visible, days, unlinked=unlinked)
    return {
        "deployed": deployed.commit(),
        "days": days,
        "rows": [row | {"may_rerun": logins.may_use_runs(user, "PUT", row["dag_id"])} for row in rows],
        "plans": [plan for plan in plans.open_plans(view) if plan["dag_id"] in visible],
    }


@router.get("/api/cell")
def cell(visible: VisibleDags, view: CurrentView, dag_id: str, day: date) -> dict[str, Any]:
    _require_dag(view, visible, dag_id)
    with _refusing():
        grid.days(day, day)
        states = view.states({dag_id: grid.periods_of(view, dag_id, day, day)})[dag_id]
    periods = list(grid.with_a_cell(view, dag_id, states))
    runs = [causes.explain(view, visible, dag_id, period) for period in periods[:MOST_EXPLAINED]]
    return {"runs": runs, "more": len(periods) - len(runs)}


@router.get("/api/series")
def series(visible: VisibleDags, view: CurrentView, dag_id: str, first: date, last: date) -> dict[str, Any]:
    _require_dag(view, visible, dag_id)
    with _refusing():
        days = grid.days(first, last)
        return {"days": days, "series": facts.series(view, dag_id, grid.periods_of(view, dag_id, first, last), days)}


@router.get("/api/rerun")
def preview(
    user: GetUserDep, visible: VisibleDags, view: CurrentView, dag_id: str, first: date, last: date
) -> dict[str, Any]:
    steps = _allowed_steps(user, visible, view, dag_id, first, last)
    return {"steps": steps, "digest": reruns.digest(steps)}


@router.post("/api/rerun", dependencies=[Depends(_require_own_page)])
def rerun(user: GetUserDep, visible: VisibleDags, view: WritingView, asked: RerunRequest) -> dict[str, int]:
    steps = _allowed_steps(user, visible, view, asked.dag_id, asked.first, asked.last)
    if reruns.digest(steps) != asked.digest:
        raise HTTPException(409, "Other days would run than the list showed, so nothing was done. Look at it again.")
    with _refusing():
        plans.create(view, reruns.order(asked.dag_id, asked.first, asked.last), user.get_name())
    return {"runs": sum(len(step["periods"]) for step in steps)}


@router.get("/")
def index() -> FileResponse:
    return static_file("index.html")


@router.get("/{name}")
def static_file(name: str) -> FileResponse:
    if name not in FILES:
        raise HTTPException(404, "The Pipelines page has no such file.")
    return FileResponse(FILES[name], headers=HEADERS)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except plans.Refused as refusal:
        raise HTTPException(400, str(refusal)) from None


def _require_dag(view: View, visible: set[str], dag_id: str) -> None:
    entry = view.catalog.get(dag_id) if dag_id in visible else None
    if entry is None or entry.outline.twin:
        raise HTTPException(404, no_such_dag(dag_id, ()))


def _allowed_steps(
    user: Any, visible: set[str], view: View, dag_id: str, first: date, last: date
) -> list[dict[str, Any]]:
    _require_dag(view, visible, dag_id)
    access.require_may_edit(user, visible, [dag_id])
    with _refusing():
        plan = plans.preview(view, reruns.order(dag_id, first, last))
    access.require_may_start(user, visible, plan)
    return [step for step in reruns.steps(plan) if step["dag_id"] in visible]
