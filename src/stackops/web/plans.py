"""The graph of DAGs and the state of their days, for the CLI."""

from datetime import date
from typing import Any

from fastapi import APIRouter, HTTPException

from stackops.pipelines import plan
from stackops.pipelines.shapes import no_such_dag
from stackops.web.access import CurrentView, ReadableDags

router = APIRouter()


@router.get("/graph")
def graph(readable: ReadableDags, view: CurrentView) -> dict[str, Any]:
    links = [
        {"dag_id": dag_id, "task_id": task_id, "upstream": link.upstream, "follow": link.follow}
        for dag_id, entry in view.catalog.entries.items()
        if dag_id in readable
        for task_id, link in entry.shape.links.items()
    ]
    return {"links": links}


@router.get("/plan")
def plan_days(
    readable: ReadableDags,
    view: CurrentView,
    dag_id: str,
    first: date | None = None,
    last: date | None = None,
    upstream: bool = False,
    downstream: bool = False,
) -> dict[str, Any]:
    # One snapshot, or a day that the keeper clears meanwhile could look both finished and up to date.
    view.session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
    if dag_id not in readable or not view.catalog.get(dag_id):
        raise HTTPException(404, no_such_dag(dag_id, readable & set(view.catalog.entries)))
    try:
        periods = plan.make(view, dag_id, first, last, upstream=upstream, downstream=downstream)
    except plan.Refused as refusal:
        raise HTTPException(400, str(refusal)) from None
    if not set(periods) <= readable:
        raise HTTPException(403, f"{dag_id} is linked to a DAG that you may not see.")
    return {"dags": [plan.describe(view, name, each) for name, each in periods.items()]}
