"""What DAGs import. Names load on first use, so a DAG pays only for what it needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stackkit.days import business_day as business_day
    from stackkit.days import run_period as run_period
    from stackkit.facts import digest as digest
    from stackkit.facts import record as record
    from stackkit.intake.reading import Column as Column
    from stackkit.intake.source import Source as Source
    from stackkit.links.sensor import wait_for as wait_for
    from stackkit.paths import output_path as output_path
    from stackkit.schedules import daily as daily
    from stackkit.schedules import hourly as hourly
    from stackkit.schedules import monthly as monthly
    from stackkit.schedules import weekly as weekly
    from stackkit.twins.create import create_test_dag as create_test_dag

_MODULES = {
    "Column": "intake.reading",
    "Source": "intake.source",
    "business_day": "days",
    "create_test_dag": "twins.create",
    "daily": "schedules",
    "digest": "facts",
    "hourly": "schedules",
    "monthly": "schedules",
    "output_path": "paths",
    "record": "facts",
    "run_period": "days",
    "wait_for": "links.sensor",
    "weekly": "schedules",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"stackkit has no {name!r}; it has {', '.join(_MODULES)}")
    try:
        return getattr(import_module(f"stackkit.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] == "stackkit":
            raise
        advice = f"stackkit.{name} needs {error.name}. Install it with: pip install 'airflow-stack[stackkit]'"
        raise ModuleNotFoundError(advice, name=error.name) from error


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
