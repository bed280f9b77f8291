"""One round of the benchmark on one side."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.stack import usage
from benchmarks.stack.files import sales_file
from stackctl import docker, images
from stackctl.errors import Problem
from stackctl.preparing import prepare
from support.deployment import Deployment
from support.sales import assert_invariant
from support.waiting import wait_until

HERE = Path(__file__).parent
STOCK_IMPORT = "from airflow.providers.standard.sensors.external_task import ExternalTaskSensor\n"
STOCK_SENSOR = 'ExternalTaskSensor(task_id="wait_for_sales", external_dag_id="sales")'
# Airflow's limit for a backfill. With 16, the baseline's sensors would fill its slots.
SAME_ACTIVE_RUNS = "AIRFLOW__CORE__MAX_ACTIVE_RUNS_PER_DAG=10\n"
PARSING_CYCLE = 300
# Waits in the server, since asking again and again from outside would take a core.
UNTIL_CORRECTED = """
    DO $$ BEGIN
        WHILE (SELECT sum(revenue) FROM customers) = {before} LOOP PERFORM pg_sleep(0.05); END LOOP;
    END $$
"""


@contextmanager
def deployment(baseline: bool) -> Iterator[Any]:
    with TemporaryDirectory() as folder:
        stack = _lay_out(Path(folder), baseline)
        try:
            yield stack
        finally:
            stack.destroy()


def _lay_out(folder: Path, baseline: bool) -> Any:
    """Every sample is loaded. All but two are paused, or they would be at work during the measures."""
    stack = Deployment(folder, SAMPLE_DATA="false", METADATA_PASSWORD="benchmark")
    for file in stack.dags.glob("samples/*/*_dag.py"):
        if file.parent.name not in ("sales", "customers"):
            file.write_text(file.read_text().replace("is_paused_upon_creation=False", "is_paused_upon_creation=True"))
    shutil.copy(HERE / "dags/workloads.py", stack.dags)
    (stack.root / "config/airflow.env").write_text(SAME_ACTIVE_RUNS)
    prepare(stack.control)
    if baseline:
        _turn_into_baseline(stack)
    return stack


def _turn_into_baseline(stack: Any) -> None:
    shutil.copy(HERE / "baseline/airflow.env", stack.root / "config/defaults.env")
    shutil.copy(HERE / "baseline/entry_points.txt", stack.root)
    find = "grep -l stackops /opt/venv/lib/*/site-packages/*.dist-info/entry_points.txt"
    ours = docker.run("run", "--rm", "--entrypoint=sh", images.name(stack.control, "airflow"), "-c", find).stdout
    override = (HERE / "baseline/compose.yml").read_text().replace("OUR_ENTRY_POINTS", ours.strip())
    (stack.root / "docker-compose.override.yml").write_text(override)
    customers = stack.dags / "samples/customers/customers_dag.py"
    before, after = customers.read_text().split('stackkit.wait_for("sales")')
    customers.write_text(STOCK_IMPORT + before + STOCK_SENSOR + after)


def one_round(baseline: bool) -> dict[str, float]:
    with deployment(baseline) as stack:
        found = {"up to the first finished task (s)": _start(stack)}
        if baseline:
            stack.compose("stop", "backup")  # It was needed to read the login.
        files = upload(stack, date(2011, 1, 1), 90)
        for dag_id in ("sales", "customers"):
            stack.wait_for_dag(dag_id)
        run_seconds(stack, "one")
        found["chain of 20 Python tasks (s)"] = run_seconds(stack, "chain")
        found["200 parallel Python tasks (s)"] = run_seconds(stack, "parallel")
        found["90-day backfill of sales and customers (s)"] = _backfill(stack, baseline)
        found["memory after the backfill (MB)"] = usage.memory_megabytes(stack.control)
        if not baseline:
            corrections = [_correction(stack, files, day) for day in sorted(files)[::20]]
            found["a correction, until customers is right (s)"] = median(corrections)
        assert_invariant(stack, files)
        found["idle CPU (% of one core)"] = usage.idle_cpu_percent(stack.control) if baseline else _idle_cycle(stack)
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
        _wait_until_quiet(stack, interval=2)
    else:
        stack.cli("backfill", "customers", "--upstream", "--from", "2011-01-01", "--to", "2011-03-31")
    return time.monotonic() - began


def _wait_until_quiet(stack: Any, interval: float) -> None:
    def quiet() -> bool:
        return not stack.api.get("/dags/~/dagRuns", state=["queued", "running"], limit=1)["dag_runs"]

    wait_until(quiet, "the runs to end", 1800, interval=interval)


def _correction(stack: Any, files: dict[date, bytes], day: date) -> float:
    """From the start of `stack upload`. One transaction updates `customers`, and the invariant is checked later."""
    files[day] = sales_file(day, version=1)
    (file := stack.root / f"sales_{day}.csv").write_bytes(files[day])
    before = stack.sql("SELECT sum(revenue) FROM customers")[0]["sum"]
    began = time.monotonic()
    stack.cli("upload", file)
    stack.sql("SET statement_timeout = '5min';" + UNTIL_CORRECTED.format(before=before))
    taken = time.monotonic() - began
    _wait_until_quiet(stack, interval=1)
    return taken


def _idle_cycle(stack: Any) -> float:
    """Our stack parses every file each 300 s. A changed helper brings that about, and a quiet minute follows."""
    now = stack.sql("SELECT now()", "airflow")[0]["now"]
    began, before = time.monotonic(), usage.cpu_seconds(stack.control)
    (stack.dags / "samples/sales/source.py").touch()
    unread = f"SELECT 1 FROM dag WHERE last_parsed_time < '{now}' LIMIT 1"
    wait_until(lambda: not stack.sql(unread, "airflow"), "every file to be parsed", PARSING_CYCLE / 2, interval=2)
    parsing = sum(usage.cpu_seconds(stack.control).values()) - sum(before.values())
    rest = PARSING_CYCLE - (time.monotonic() - began)
    return (100 * parsing + rest * usage.idle_cpu_percent(stack.control)) / PARSING_CYCLE
