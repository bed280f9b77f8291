"""What a notebook's widgets hold: which parameter wins, and dynamic value references."""

import json
import re

from databricks_standin.model import Attempt, Run
from databricks_standin.protocol import Json, invalid, strings, unsupported

MAX_BYTES = 10_000
# Braces outside these namespaces, such as an unrendered {{ ds }}, stay as they are.
REFERENCE = re.compile(r"\{\{\s*((?:job|task|tasks|workspace|backfill)\.[^{}\s]+)\s*\}\}")
SUPPORTED = re.compile(r"job\.(id|name|run_id|repair_count|parameters\..+)|task\.(name|run_id|execution_count)")


def checked(values: dict[str, str]) -> dict[str, str]:
    for value in values.values():
        for name in REFERENCE.findall(value):
            if not SUPPORTED.fullmatch(name):
                raise unsupported(f"the dynamic value reference {name}")
    return values


def overrides(request: Json, settings: Json) -> dict[str, dict[str, str]]:
    """The parameters that a run-now or repair request sends."""
    found = {}
    for name in ("notebook_params", "job_parameters"):
        values = checked(strings(request, name))
        size = len(json.dumps(values, separators=(",", ":")))
        if size > MAX_BYTES:
            raise invalid(f"{name} is {size} bytes as JSON. The limit is {MAX_BYTES}.")
        if values:
            found[name] = values
    if "notebook_params" in found and (settings["parameters"] or "job_parameters" in found):
        raise invalid("notebook_params cannot be combined with job parameters. Use job_parameters.")
    return found


def job_parameters(run: Run) -> dict[str, str]:
    defaults = {each["name"]: each["default"] for each in run.settings["parameters"]}
    return defaults | run.overrides.get("job_parameters", {})


def widgets(run: Run, attempt: Attempt) -> dict[str, str]:
    of_job = job_parameters(run)
    known = {
        "job.id": run.job_id,
        "job.name": run.name,
        "job.run_id": run.id,
        "job.repair_count": len(run.rounds) - 1,
        "task.name": attempt.key,
        "task.run_id": attempt.id,
        "task.execution_count": attempt.number + 1,
    }

    def resolve(value: str) -> str:
        return REFERENCE.sub(lambda match: str(known.get(match[1], match[0])), value)

    known |= {f"job.parameters.{name}": resolve(value) for name, value in of_job.items()}
    base = attempt.task["notebook_task"]["base_parameters"]
    values = base | run.overrides.get("notebook_params", {}) | of_job
    return {name: resolve(value) for name, value in values.items()}
