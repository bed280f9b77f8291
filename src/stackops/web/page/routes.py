"""The Pipelines page: its files, and the answers that it asks for."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from fastapi import APIRouter, Depends, Header, HTTPException
from fastapi.responses import FileResponse
from pydantic import BaseModel
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from stackkit.periods import DAY, Period
from stackops.pipelines.looking import View
from stackops.pipelines.plan import Refused
from stackops.pipelines.shapes import BrokenLink, no_such_dag
from stackops.web.access import CurrentView, ReadableDags
from stackops.web.page import causes, grid, reruns

router = APIRouter(prefix="/pipelines", dependencies=[Depends(get_user)])

FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
HEADERS = {
    "Content-Security-Policy": ("default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
MOST_EXPLAINED = 48  # Runs of one day.
CHANGED = "Runs have started or ended since the preview, so nothing was done. Look at it again."
MAP_INDEX = text("""
    SELECT map_index FROM task_instance WHERE (dag_id, run_id, task_id) = (:dag_id, :run_id, :task_id)
    ORDER BY CASE WHEN state = 'failed' THEN 0 WHEN state IN ('success', 'skipped') THEN 2 ELSE 1 END,
             map_index
    LIMIT 1
""")


def _may(user: Any, method: Literal["GET", "PUT", "POST"], dag_id: str) -> bool:
    return get_auth_manager().is_authorized_dag(
        method=method, access_entity=DagAccessEntity.RUN, details=DagDetails(id=dag_id), user=user
    )


def _visible_dags(user: GetUserDep, readable: ReadableDags) -> set[str]:
    return {dag_id for dag_id in readable if _may(user, "GET", dag_id)}


def _require_own_page(
    x_requested_with: Annotated[str, Header()] = "",
    sec_fetch_site: Annotated[str, Header()] = "same-origin",
) -> None:
    # The login is a cookie, which also goes with requests from a site on another port or subdomain.
    # Such a site cannot add a header. If CORS is set to let it, the browser still says who is asking.
    if x_requested_with != "pipelines" or sec_fetch_site != "same-origin":
        raise HTTPException(403, "Only the Pipelines page may ask for this. Scripts use `stack backfill`.")


VisibleDags = Annotated[set[str], Depends(_visible_dags)]


class Order(BaseModel):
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
    try:
        days = grid.days(first or max(last, date(1971, 1, 28)) - 27 * DAY, last)
    except Refused as refusal:
        raise HTTPException(400, str(refusal)) from None
    rows = [
        grid.row(view, name, days)
        | {"group": number, "upstreams": grid.upstreams(view, name, group)}
        | {"may_rerun": _may(user, "PUT", name)}
        for number, group in enumerate(grid.pipelines(view, visible, unlinked=unlinked))
        for name in group
    ]
    return {"days": days, "rows": rows}


@router.get("/api/cell")
def cell(visible: VisibleDags, view: CurrentView, dag_id: str, day: date) -> dict[str, Any]:
    _require_dag(view, visible, dag_id)
    try:
        grid.days(day, day)
        states = grid.states(view, dag_id, day, day)
    except (Refused, BrokenLink) as refusal:
        raise HTTPException(400, str(refusal)) from None
    worst = sorted(states, key=lambda period: grid.WORST_FIRST.index(states[period]))[:MOST_EXPLAINED]
    runs = [_describe_run(view, visible, dag_id, period, states[period]) for period in worst]
    return {"runs": runs, "more": len(states) - len(runs)}


@router.get("/api/rerun")
def preview(
    user: GetUserDep, visible: VisibleDags, view: CurrentView, dag_id: str, first: date, last: date
) -> dict[str, Any]:
    steps = _allowed_steps(user, visible, view, dag_id, first, last)
    lines = [
        {"dag_id": name, "paused": view.entry(name).paused, "action": action, "periods": labels}
        for name, each in steps.items()
        for action in reruns.Action
        if (labels := [view.cadence(name).label(period) for period in each if each[period] == action])
    ]
    return {"steps": lines, "digest": reruns.digest(steps)}


@router.post("/api/rerun", dependencies=[Depends(_require_own_page)])
def rerun(user: GetUserDep, visible: VisibleDags, view: CurrentView, order: Order) -> dict[str, int]:
    steps = _allowed_steps(user, visible, view, order.dag_id, order.first, order.last)
    if reruns.digest(steps) != order.digest:
        raise HTTPException(409, CHANGED)
    reason = f"Re-run of {order.dag_id} from {order.first} to {order.last} on the Pipelines page."
    try:
        return {"started": reruns.carry_out(view, steps, reason, user.get_name())}
    except IntegrityError:  # Someone else has just created one of the runs.
        raise HTTPException(409, CHANGED) from None


@router.get("/")
def index() -> FileResponse:
    return static_file("index.html")


@router.get("/{name}")
def static_file(name: str) -> FileResponse:
    if name not in FILES:
        raise HTTPException(404, "The Pipelines page has no such file.")
    return FileResponse(FILES[name], headers=HEADERS)


def _require_dag(view: View, visible: set[str], dag_id: str) -> None:
    entry = view.catalog.get(dag_id) if dag_id in visible else None
    if entry is None or entry.shape.twin:
        raise HTTPException(404, no_such_dag(dag_id, ()))


def _allowed_steps(user: Any, visible: set[str], view: View, dag_id: str, first: date, last: date) -> reruns.Steps:
    _require_dag(view, visible, dag_id)
    try:
        grid.days(first, last)
        steps = reruns.prepare(view, dag_id, first, last)
    except Refused as refusal:
        raise HTTPException(400, str(refusal)) from None
    for name, actions in steps.items():
        if name not in visible:
            raise HTTPException(403, f"A DAG downstream of {dag_id} is one that you may not see.")
        if not _may(user, "PUT", name):
            raise HTTPException(403, f"You may not edit the runs of {name}.")
        if reruns.Action.CREATE in actions.values() and not _may(user, "POST", name):
            raise HTTPException(403, f"You may not create runs of {name}.")
    return steps


def _describe_run(view: View, visible: set[str], dag_id: str, period: Period, state: str) -> dict[str, Any]:
    run = view.run(dag_id, period)
    own = causes.Place(dag_id, run.run_id, None) if run and run.live else None
    cause = causes.explain(view, visible, dag_id, period) if state in ("waiting", "failed", "missing") else None
    root = cause.place if cause and cause.place and cause.place.task_id else None
    return {
        "label": view.cadence(dag_id).label(period),
        "state": state,
        "cause": cause and cause.sentence,
        "run": own and _address(view, own),
        "log": root and _address(view, root),
    }


def _address(view: View, place: causes.Place) -> str:
    """In Airflow's UI, from its root."""
    address = f"dags/{quote(place.dag_id, safe='')}/runs/{quote(place.run_id, safe='')}"
    if place.task_id:
        address += f"/tasks/{quote(place.task_id, safe='')}"
        map_index = view.session.scalar(MAP_INDEX, vars(place))
        if map_index is not None and map_index >= 0:
            address += f"/mapped/{map_index}"
    return address
