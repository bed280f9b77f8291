"""What a backfill prints before and after its runs: the plan and the result."""

from collections import Counter
from typing import Any

from stackctl import runs
from stackctl.api import Api, ApiAway, ApiError
from stackctl.periods import Period, ranges

Plan = dict[str, Any]
Dag = dict[str, Any]
MOST_LOGS = 20  # Failed periods whose logs are read.


def word(period: Period) -> str:
    """A period that is done has Airflow's word for it, which scripts look for."""
    return "success" if period["state"] == "done" else period["state"]


def _with_role(dag: Dag, *roles: str) -> list[Period]:
    return [each for each in dag["periods"] if each["role"] in roles]


def preview(plan: Plan) -> dict[str, Any]:
    dags = [
        {
            "dag_id": dag["dag_id"],
            "periods": len(dag["periods"]),
            "to_run": [each["label"] for each in _with_role(dag, "run")],
            "to_follow": [each["label"] for each in _with_role(dag, "follows")],
        }
        for dag in plan["dags"]
    ]
    return {"dags": dags, "paused": plan["paused"]}


def preview_text(plan: Plan, hint: str) -> str:
    """`hint` is added for a DAG with nothing to run."""
    lines = []
    for dag in plan["dags"]:
        name, to_run, following = dag["dag_id"], _with_role(dag, "run"), _with_role(dag, "follows")
        if name in plan["paused"]:
            continue
        if (asked := _with_role(dag, "run", "keep")) or not following:
            lines.append(f"{name}: {len(to_run)} of {len(asked)} to run" + (f": {ranges(to_run)}" if to_run else hint))
        if following:
            lines.append(f"{name}: {len(following)} to follow: {ranges(following)}")
    return "\n".join(lines + _paused_lines(plan["paused"]))


def _paused_lines(names: list[str]) -> list[str]:
    return [f"{name} is paused, so it is not waited for. Switch it on in the UI to let it follow." for name in names]


def result(api: Api, plan: Plan) -> dict[str, Any]:
    dags = [dag for dag in plan["dags"] if dag["dag_id"] not in plan["paused"]]
    periods = [(dag["dag_id"], each) for dag in dags for each in dag["periods"]]
    failed = [(name, each) for name, each in periods if each["state"] == "failed" and not each["pending"]]
    failures = [
        _describe(name, each) | {"tasks": _failed_tasks(api, name, each) if number < MOST_LOGS else []}
        for number, (name, each) in enumerate(failed)
    ]
    others = [(name, each) for name, each in periods if each["state"] not in ("done", "skipped", "failed")]
    # A link may choose not to follow. But a day that was asked for must not be left wrong.
    left_wrong = any(each["state"] in ("stale", "missing") and each["role"] != "follows" for _, each in others)
    left_wrong |= any(each["outdated"] and each["role"] == "run" for _, each in others)  # It was edited meanwhile.
    return {
        "ok": plan["status"] == "done" and not failures and not left_wrong,
        "dags": [
            {"dag_id": dag["dag_id"], "periods": {each["label"]: word(each) for each in dag["periods"]}} for dag in dags
        ],
        "failures": failures,
        "not_right": [_describe(name, each) for name, each in others if not each["pending"]],
        "blocked_by": plan["blocked_by"],
        "paused": plan["paused"],
    }


def _describe(dag_id: str, period: Period) -> dict[str, Any]:
    return {"dag_id": dag_id, "period": period["label"], **{key: period[key] for key in ("day", "state", "reason")}}


def _failed_tasks(api: Api, dag_id: str, period: Period) -> list[dict[str, Any]]:
    if not period["run_id"]:
        return []
    run = api, dag_id, period["run_id"]
    try:
        failed = runs.task_instances(*run, state="failed")
        return [{"task_id": task["task_id"], "error": runs.last_error_lines(*run, task)} for task in failed[:5]]
    except (ApiAway, ApiError):  # The period's own reason is shown instead.
        return []


def result_text(outcome: dict[str, Any]) -> str:
    lines = []
    for failure in outcome["failures"]:
        where = f"FAILED {failure['dag_id']} {failure['period']}"
        for task in failure["tasks"]:
            lines += [f"{where}, task {task['task_id']}", *(f"    {line}" for line in task["error"])]
        if not failure["tasks"]:
            lines.append(f"{where}: {failure['reason']}")
    for each in outcome["not_right"]:
        lines.append(f"{each['state'].upper()} {each['dag_id']} {each['period']}: {each['reason']}")
    if states := [
        word for word in ("stale", "outdated") if any(each["state"] == word for each in outcome["not_right"])
    ]:
        lines.append(f"To run {' and '.join(states)} periods, use: scripts/stack backfill DAG --stale")
    for dag in outcome["dags"]:
        counts = Counter(dag["periods"].values())
        summary = ", ".join(f"{count} {state}" for state, count in counts.most_common())
        lines.append(f"{dag['dag_id']}: {summary or 'nothing to run'}")
    lines += _paused_lines(outcome["paused"])
    if block := outcome["blocked_by"]:
        advice = "Backfill that too, or use --upstream." if block["state"] == "missing" else "Mend that."
        lines += [
            f"BLOCKED by {block['dag_id']} {block['label']} ({block['state']}): {block['reason']}",
            f"{advice} The rest then goes on by itself; to drop it, use --cancel.",
        ]
    return "\n".join(lines)
