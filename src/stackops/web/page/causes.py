"""What the page says of one period: its own reason, the root cause upstream, and where the logs are."""

from collections.abc import Collection
from itertools import takewhile
from typing import Any
from urllib.parse import quote

from stackkit.intake.location import Location
from stackkit.periods import Period
from stackops.airflow_compat.instances import most_telling_map_index
from stackops.pipelines.records import Run
from stackops.pipelines.states import HIDDEN, PeriodState
from stackops.pipelines.view import View
from stackops.web.page import facts


def explain(view: View, visible: Collection[str], dag_id: str, period: Period) -> dict[str, Any]:
    """The trail ends before the first DAG that the user may not see."""
    trail = list(takewhile(lambda step: step[0] in visible, view.root_cause(dag_id, period)))
    state = trail[0][2]
    logs = [(name, each.run_id, each.task_id) for name, _, each in trail if each.run_id and each.task_id]
    return _step(view, visible, *trail[0]) | {
        "left_out": state.left_out,
        "will_rerun": state.will_rerun,
        "changed": state.outdated.files if state.outdated else (),
        "ended_at": state.ended_at,
        "facts": facts.of_period(view, dag_id, period),
        "ran_again": _ran_again(view.run(dag_id, period), visible),
        "root": _step(view, visible, *trail[-1]) if trail[1:] else None,
        "run": state.run_id and _run_address(dag_id, state.run_id),
        "log": _log_address(view, *logs[-1]) if logs else None,
    }


def _ran_again(run: Run | None, visible: Collection[str]) -> dict[str, Any] | None:
    if run and run.why:
        reason, who = run.why.reason if set(run.why.mentions) <= set(visible) else HIDDEN, run.why.who
    elif run and (run.cleared or run.rival):
        reason, who = "It was cleared in Airflow." if run.cleared else "Airflow started another run for it.", ""
    else:
        return None
    return {"reason": reason, "who": who, "at": run.queued_at}


def _step(view: View, visible: Collection[str], dag_id: str, period: Period, state: PeriodState) -> dict[str, Any]:
    watch = view.entry(dag_id).outline.watches.get(state.task_id or "")
    return {
        "dag_id": dag_id,
        "label": view.cadence(dag_id).label(period),
        "state": state.state,
        "reason": state.to_json(visible)["reason"].removeprefix("Waiting: "),
        "file": Location.from_json(watch).describe(period) if watch else None,
    }


def _run_address(dag_id: str, run_id: str) -> str:
    """In Airflow's UI, from its root."""
    return f"dags/{quote(dag_id, safe='')}/runs/{quote(run_id, safe='')}"


def _log_address(view: View, dag_id: str, run_id: str, task_id: str) -> str:
    address = f"{_run_address(dag_id, run_id)}/tasks/{quote(task_id, safe='')}"
    map_index = most_telling_map_index(view.session, dag_id, run_id, task_id)
    return address if map_index is None else f"{address}/mapped/{map_index}"
