"""The one route that the link token opens: how a running task's link stands."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, Depends
from pydantic import BaseModel
from sqlalchemy import text

from stackkit.links.link import Link, Verdict
from stackops.airflow_compat import run_history, stored_dags
from stackops.pipelines.changes import Changes
from stackops.pipelines.outline import BrokenLink
from stackops.pipelines.tracker import Tracker
from stackops.pipelines.verdicts import LinkResult
from stackops.pipelines.view import View
from stackops.web.access import WritingView, require_link_token

router = APIRouter(dependencies=[Depends(require_link_token)])

LOOKED = text("""
    INSERT INTO stackkit.link_looks VALUES (:dag_id, :run_id, :task_id, :upstream, :verdict, :now)
    ON CONFLICT (dag_id, run_id, task_id) DO UPDATE
    SET (upstream, verdict, looked_at) = (excluded.upstream, excluded.verdict, excluded.looked_at)
""")


class Question(BaseModel):
    dag_id: str
    run_id: str
    task_id: str
    link: Link
    seen: str = ""


@router.post("/links/look")
def look(questions: list[Question], view: WritingView) -> list[dict[str, str]]:
    asking = run_history.running_tasks(
        view.session, {each.dag_id for each in questions}, {each.task_id for each in questions}
    )
    tracker = Changes(view.store, {each.link.upstream for each in questions}).tracker
    now, answers = datetime.now(UTC), []
    for each in questions:
        names = {"dag_id": each.dag_id, "run_id": each.run_id, "task_id": each.task_id}
        run = asking.get((each.dag_id, each.run_id, each.task_id))
        if run is None or not view.catalog.get(each.dag_id):
            found = LinkResult(Verdict.WAITING, "Waiting: Airflow does not have this task as running.")
        elif (found := _answer(view, tracker, each, run)).message != each.seen:
            seen = {"upstream": each.link.upstream, "verdict": found.verdict.value, "now": now}
            view.session.execute(LOOKED, names | seen)
        answers.append({"verdict": found.verdict.value, "message": found.message})
    return answers


def _answer(view: View, tracker: Tracker, question: Question, run: Any) -> LinkResult:
    link, upstream = question.link, view.catalog.get(question.link.upstream)
    # Files are parsed one by one, so just after a DAG has appeared, its upstream may be about to.
    if upstream is None and stored_dags.a_dag_has_just_appeared(view.session):
        return LinkResult(Verdict.WAITING, f"Waiting: {link.upstream} is not among the DAGs read so far.")
    try:
        period = view.cadence(question.dag_id).period_of_run(run.logical_date, run.run_after)
    except (BrokenLink, ValueError, OverflowError) as error:
        return LinkResult(Verdict.BROKEN, str(error))
    found = tracker.look(question.dag_id, period, link)
    if found.verdict == Verdict.WAITING and upstream and upstream.stopped:
        return replace(found, message=f"{found.message} {upstream.stopped}")
    if found.verdict == Verdict.PASSED and (found.gaps or found.left_out):
        without = f"Gaps: {len(found.gaps)}. Left out, as before the first day: {found.left_out}."
        return replace(found, message=f"{found.message} {without}")
    return found
