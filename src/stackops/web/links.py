"""The one route that the link token opens: how a running task's link stands."""

from typing import Any

from fastapi import APIRouter, Depends
from pydantic import BaseModel
from sqlalchemy import text

from stackkit.links.link import Link, Verdict
from stackkit.periods import Period
from stackops.pipelines import reads
from stackops.pipelines.looking import View
from stackops.pipelines.shapes import BrokenLink
from stackops.pipelines.verdicts import Look
from stackops.web.access import CurrentView, require_link_token

router = APIRouter(dependencies=[Depends(require_link_token)])

ASKING = text("""
    SELECT t.dag_id, t.run_id, t.task_id, r.logical_date, r.run_after
    FROM task_instance t JOIN dag_run r USING (dag_id, run_id)
    WHERE t.state IN ('running', 'deferred') AND t.dag_id = ANY(:dags) AND t.task_id = ANY(:tasks)
""")


class Question(BaseModel):
    dag_id: str
    run_id: str
    task_id: str
    link: Link
    seen: str = ""


@router.post("/links/look")
def look(questions: list[Question], view: CurrentView) -> list[dict[str, str]]:
    names = {
        "dags": list({each.dag_id for each in questions}),
        "tasks": list({each.task_id for each in questions}),
    }
    asking = {(row.dag_id, row.run_id, row.task_id): row for row in view.session.execute(ASKING, names)}
    placed = [_period(view, each, asking.get((each.dag_id, each.run_id, each.task_id))) for each in questions]
    pairs = list(zip(questions, placed, strict=True))
    view.prefetch((each.dag_id, period, each.link) for each, period in pairs if isinstance(period, Period))
    looks = [_answer(view, each, period) if isinstance(period, Period) else period for each, period in pairs]
    return [{"verdict": each.verdict, "message": each.message} for each in looks]


def _period(view: View, question: Question, run: Any) -> Period | Look:
    if run is None or not view.catalog.get(question.dag_id):
        return Look(Verdict.WAITING, "Waiting: Airflow does not have this task as running.")
    try:
        return view.cadence(question.dag_id).period_of_run(run.logical_date, run.run_after)
    except BrokenLink as error:
        return Look(Verdict.BROKEN, str(error))


def _answer(view: View, question: Question, period: Period) -> Look:
    found = view.look(question.dag_id, period, question.link)
    if found.message != question.seen:
        reads.record(view, question.dag_id, period, question.task_id, question.link, found)
    return found
