"""Runs in the shapes that the Jobs API gives them."""

from databricks_standin.config import Config
from databricks_standin.model import Attempt, Progress, Run
from databricks_standin.protocol import Json, page

PAGE_SIZE = 100


def job_run(config: Config, run: Run) -> Json:
    view = _common(run) | _progress(run.current)
    view |= {
        "run_id": run.id,
        "start_time": run.rounds[0].start_time,
        "run_page_url": page_url(config, run),
        "tasks": [_task(config, run, attempt) for attempt in run.attempts],
        "job_clusters": run.settings["job_clusters"],
    }
    if notebook_params := run.overrides.get("notebook_params"):
        view["overriding_parameters"] = {"notebook_params": notebook_params}
    job_parameters = {each["name"]: each for each in run.settings["parameters"]}
    for name, value in run.overrides.get("job_parameters", {}).items():
        job_parameters[name] = job_parameters.get(name, {"name": name}) | {"value": value}
    if job_parameters:
        view["job_parameters"] = list(job_parameters.values())
    return view


def task_run(config: Config, run: Run, attempt: Attempt) -> Json:
    task = _task(config, run, attempt)
    return _common(run) | task | {"parent_run_id": run.id, "tasks": [task]}


def repair_history(run: Run) -> list[Json]:
    return [
        _progress(each)
        | {"task_run_ids": each.attempt_ids}
        | ({"type": "ORIGINAL"} if each.id == run.id else {"type": "REPAIR", "id": each.id})
        for each in run.rounds
    ]


def paged_lists(view: Json, fields: Json) -> tuple[Json, Json]:
    """A job or a run with one page of its long lists, and the field that leads to the next."""
    tasks, more_tasks = page(view["tasks"], fields, PAGE_SIZE)
    clusters, more_clusters = page(view["job_clusters"], fields, PAGE_SIZE)
    return view | {"tasks": tasks, "job_clusters": clusters}, more_tasks | more_clusters


def page_url(config: Config, run: Run) -> str:
    return f"{config.browser_url}/runs/{run.id}?key={run.page_key}"


def run_type(run: Run) -> str:
    return "SUBMIT_RUN" if run.one_time else "JOB_RUN"


def _common(run: Run) -> Json:
    return {
        "job_id": run.job_id,
        "job_run_id": run.id,
        "number_in_job": run.id,
        "run_name": run.name,
        "run_type": run_type(run),
        "trigger": "ONE_TIME",
    }


def _task(config: Config, run: Run, attempt: Attempt) -> Json:
    view = attempt.task | _progress(attempt)
    view |= {
        "run_id": attempt.id,
        "attempt_number": attempt.number,
        "run_page_url": f"{page_url(config, run)}#task-{attempt.id}",
    }
    if attempt.cluster_id:
        view["cluster_instance"] = {"cluster_id": attempt.cluster_id}
    return view


def _progress(part: Progress) -> Json:
    state = {
        "life_cycle_state": part.state,
        "state_message": part.message,
        "user_cancelled_or_timedout": bool(part.stopping_as),
    }
    if part.result:
        state["result_state"] = part.result
    return {"state": state, "start_time": part.start_time, "end_time": part.end_time}
