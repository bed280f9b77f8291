"""Re-run: the plan that the page asks the keeper for, and how the dialog lists it."""

import hashlib
from datetime import date
from typing import Any

from stackops.pipelines import plans
from stackops.web.page import grid


def order(dag_id: str, first: date, last: date) -> plans.Order:
    grid.days(first, last)
    return plans.Order(dag_id, first, last, rerun=True, sensors=True)


def steps(plan: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"dag_id": dag["dag_id"], "paused": dag["paused"], "role": role, "periods": labels}
        for dag in plan["dags"]
        for role in ("run", "follows")
        if (labels := [period["label"] for period in dag["periods"] if period["role"] == role])
    ]


def digest(listed: list[dict[str, Any]]) -> str:
    """Differs if other periods would run, so that nothing is asked for that the preview did not show."""
    periods = sorted((step["dag_id"], label) for step in listed for label in step["periods"])
    return hashlib.sha256(repr(periods).encode()).hexdigest()
