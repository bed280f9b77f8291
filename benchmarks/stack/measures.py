"""One round of the benchmark on one side."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Timer
from typing import Any

from benchmarks.stack import usage
from stackctl.errors import Problem
from support.lean import lean_deployment
from support.sales import assert_invariant, sales_file
from support.waiting import wait_until

HERE = Path(__file__).parent
STOCK_IMPORT = "from airflow.providers.standard.sensors.external_task import ExternalTaskSensor\n"
STOCK_SENSOR = 'ExternalTaskSensor(task_id="wait_for_sales", external_dag_id="sales")'
HANDOVER = """
    SELECT extract(epoch FROM t.start_date - s.end_date) AS seconds
    FROM dag_run s JOIN dag_run c USING (logical_date)
    JOIN task_instance t ON (t.dag_id, t.run_id) = (c.dag_id, c.run_id)
    WHERE s.dag_id = 'sales' AND c.dag_id = 'customers' AND t.task_id = 'update' AND s.logical_date >= '{first}'
"""


@contextmanager
def deployment(baseline: bool) -> Iterator[Any]:
    defaults = {"INTAKE_SETTLE_TIME": "", "INTAKE_WATCH_INTERVAL": "", "METADATA_PASSWORD": "benchmark"}
    with TemporaryDirectory() as folder, lean_deployment(folder, **defaults) as stack:
        shutil.copy(HERE / "dags/workloads.py", stack.dags)
        if baseline:
            shutil.copy(HERE / "baseline/airflow.env", stack.root / "config/defaults.env")
            shutil.copy(HERE / "baseline/compose.yml", stack.root / "docker-compose.override.yml")
            customers = stack.dags / "samples/customers/customers_dag.py"
            before, after = customers.read_text().split('stackkit.wait_for("sales")')
            customers.write_text(STOCK_IMPORT + before + STOCK_SENSOR + after)
        yield stack


def one_round(baseline: bool) -> dict[str, float]:
    with deployment(baseline) as stack:
        found = {"up to the first finished task (s)": _start(stack)}
        files = upload(stack, date(2011, 1, 1), 90) | upload(stack, date(2012, 1, 2), 5)
        run_seconds(stack, "one")
        found["chain of 20 Python tasks (s)"] = run_seconds(stack, "chain")
        found["200 parallel Python tasks (s)"] = run_seconds(stack, "parallel")
        found["90-day backfill of sales and customers (s)"] = _backfill(stack, baseline)
        found["memory after the backfill (MB)"] = usage.memory_megabytes(stack.control)
        found["end of sales to the first working task of customers (s)"] = _handover(stack, sorted(files)[90:])
        assert_invariant(stack, files)
        # Our stack parses every file only each 300 s. A changed helper brings that into the minute that is measured.
        Timer(10, (stack.dags / "samples/sales/source.py").touch).start()
        found["idle CPU (% of one core)"] = usage.idle_cpu_percent(stack.control)
        return found


def upload(stack: Any, first: date, count: int) -> dict[date, bytes]:
    files = {day: sales_file(day) for day in (first + timedelta(days=number) for number in range(count))}
    stack.upload_all({f"sales_{day}.csv": content for day, content in files.items()})
    return files


def _start(stack: Any) -> float:
    def parsed() -> bool:
        try:
            return bool(stack.api.get("/dags/one"))
        except Problem:
            return False

    began = time.monotonic()
    stack.compose("up", "--detach")
    wait_until(parsed, "the API server", timeout=600, interval=1)
    run_seconds(stack, "one")
    return time.monotonic() - began


def run_seconds(stack: Any, dag_id: str) -> float:
    """From the trigger to the end of the run, by Airflow's clock."""
    run_id = stack.trigger(dag_id)
    wait_until(lambda: stack.run(dag_id, run_id)["end_date"], dag_id, timeout=900, interval=1)
    query = f"SELECT extract(epoch FROM end_date - queued_at) AS s FROM dag_run WHERE run_id = '{run_id}'"
    assert stack.run(dag_id, run_id)["state"] == "success"
    return float(stack.sql(query, "airflow")[0]["s"])


def _backfill(stack: Any, baseline: bool) -> float:
    began = time.monotonic()
    if baseline:  # As `airflow backfill create` makes them.
        for dag_id in ("sales", "customers"):
            stack.api.post(
                "/backfills",
                {"dag_id": dag_id, "from_date": "2011-01-01T00:00:00Z", "to_date": "2011-03-31T00:00:00Z"},
            )
        unfinished = {"state": ["queued", "running"], "limit": 1}
        wait_until(
            lambda: not stack.api.get("/dags/~/dagRuns", **unfinished)["dag_runs"],
            "the backfills",
            1800,
            interval=2,
        )
    else:
        stack.cli("backfill", "customers", "--upstream", "--from", "2011-01-01", "--to", "2011-03-31")
    return time.monotonic() - began


def _handover(stack: Any, days: list[date]) -> float:
    """The days of sales end 12 s apart, which spreads them evenly over a stock sensor's minute."""
    waiting = {day: stack.trigger("customers", day) for day in days}
    for day in days:
        stack.trigger("sales", day)
        time.sleep(12)
    for run_id in waiting.values():
        stack.finish("customers", run_id)
    return median(float(row["seconds"]) for row in stack.sql(HANDOVER.format(first=days[0]), "airflow"))
