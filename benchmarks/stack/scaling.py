"""Whether anything grows faster than the work. Our stack alone."""

import time
from collections.abc import Iterator
from datetime import date
from statistics import median
from typing import Any

from benchmarks.stack import usage
from benchmarks.stack.measures import deployment, run_seconds, upload
from support.waiting import wait_until

SENSORS = """
import stackkit
from airflow.sdk import DAG

with DAG("sensors", is_paused_upon_creation=False) as dag:
    for number in range(500):
        stackkit.wait_for("one", task_id=f"wait{number}")
"""
SMALL_DAG = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("small{number}", is_paused_upon_creation=False) as dag:
    EmptyOperator(task_id="work")
"""


def measure() -> Iterator[tuple[str, str]]:
    with deployment(baseline=False) as stack:
        stack.write_settings(stack.settings() | {"WORKER_SLOTS": "4"})
        stack.start()
        run_seconds(stack, "one")
        for part in (_workers, _history, _sensors, _dags):
            yield from part(stack)


def _history(stack: Any) -> Iterator[tuple[str, str]]:
    days, spare = list(upload(stack, date(2011, 1, 1), 300)), iter(upload(stack, date(2012, 1, 1), 6))
    for count in (30, 300):
        stack.cli("backfill", "customers", "--upstream", "--from", days[0], "--to", days[count - 1])
        taken = []
        for _ in range(3):
            day, began = next(spare), time.monotonic()
            for dag_id in ("sales", "customers"):
                stack.finish(dag_id, stack.trigger(dag_id, day))
            taken.append(time.monotonic() - began)
        yield f"a day of sales and customers after {count} days", f"{median(taken):.1f} s"
        yield f"idle CPU after {count} days", _idle(stack)


def _workers(stack: Any) -> Iterator[tuple[str, str]]:
    for count in (1, 2, 4):
        stack.scale("airflow-worker", count)
        yield f"16 tasks that sleep 5 s, {count} x 4 slots", f"{run_seconds(stack, 'sleepers'):.1f} s"
    stack.scale("airflow-worker", 1)


def _sensors(stack: Any) -> Iterator[tuple[str, str]]:
    (stack.dags / "sensors.py").write_text(SENSORS)
    run_id = stack.trigger("sensors", "2011-01-01")
    states = "SELECT state, count(*) FROM task_instance WHERE dag_id = 'sensors' GROUP BY 1"
    wait_until(
        lambda: stack.sql(states, "airflow") == [{"state": "deferred", "count": "500"}],
        "500 deferred",
        900,
        interval=3,
    )
    yield "CPU with 500 links waiting, none in a slot", _idle(stack)
    yield "chain of 20 meanwhile", f"{run_seconds(stack, 'chain'):.1f} s"
    stack.api.patch(f"/dags/sensors/dagRuns/{run_id}", {"state": "failed"})


def _dags(stack: Any) -> Iterator[tuple[str, str]]:
    for first, count in ((0, 50), (50, 500)):
        yield f"each new file, up to {count} DAGs", f"{_add_dags(stack, first, count - 3) / (count - 3 - first):.2f} s"
        alone = max(_add_dags(stack, number, number + 1) for number in range(count - 3, count))
        yield f"one new file shows among {count} DAGs, slowest of 3", f"{alone:.1f} s"
        yield f"chain of 20 with {count} DAGs", f"{run_seconds(stack, 'chain'):.1f} s"
        yield f"idle CPU with {count} DAGs, between parses", _idle(stack)
        yield f"stack status with {count} DAGs", _status(stack)


def _add_dags(stack: Any, first: int, count: int) -> float:
    """Seconds until Airflow has them all."""
    began = time.monotonic()
    for number in range(first, count):
        (stack.dags / f"small{number}.py").write_text(SMALL_DAG.format(number=number))
    known = "SELECT count(*) FROM dag_version WHERE dag_id LIKE 'small%'"
    interval = 0.3 if count - first == 1 else 2
    wait_until(lambda: stack.sql(known, "airflow") == [{"count": str(count)}], "parsing", 1800, interval=interval)
    return time.monotonic() - began


def _idle(stack: Any) -> str:
    return f"{usage.idle_cpu_percent(stack.control, 30):.0f}% of a core"


def _status(stack: Any) -> str:
    began = time.monotonic()
    stack.cli("status")
    return f"{time.monotonic() - began:.2f} s"
