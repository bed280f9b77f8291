"""Times the Pipelines page's grid at 50 linked DAGs by 90 days, on the running stack of this folder.

python benchmarks/page.py [--limit 2]

It adds the paused DAGs `page_bench_*` with finished runs, and removes them afterwards.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "scripts"))

from stackctl.stack import Stack  # noqa: E402

DAGS, FIRST, LAST = 50, "2006-01-01", "2006-03-31"
DAG_FILE = f"""
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

import stackkit

for number in range({DAGS}):
    with DAG(f"page_bench_{{number}}", **stackkit.daily(first_day="2999-01-01")):
        work = [EmptyOperator(task_id=f"work_{{each}}") for each in range(4)]
        if number:
            stackkit.wait_for(f"page_bench_{{number // 2}}", task_id="wait") >> work
"""
# Running 4,500 days would take an hour, so their rows are written as the scheduler would leave them.
FILL = f"""
    INSERT INTO dag_run (dag_id, run_id, logical_date, run_after, end_date, state, run_type, clear_number,
                         log_template_id)
    SELECT dag_id, 'bench_' || day::date, day, day, day, 'success', 'manual', 0,
           (SELECT max(id) FROM log_template)
    FROM dag, generate_series(timestamptz '{FIRST} 00:00Z', '{LAST} 00:00Z', '24 h') day
    WHERE dag_id LIKE 'page_bench_%';
    INSERT INTO task_instance (id, dag_id, run_id, task_id, map_index, state, end_date, try_number, max_tries,
                               pool, pool_slots)
    SELECT gen_random_uuid(), dag_id, run_id, task_id, -1, 'success', end_date, 1, 0, 'default_pool', 1
    FROM dag_run, unnest(ARRAY['wait', 'work_0', 'work_1', 'work_2', 'work_3']) task_id
    WHERE dag_id LIKE 'page_bench_%';
    INSERT INTO stackkit.link_reads
    SELECT dag_id, logical_date, 'wait', jsonb_build_object('upstream', upstream, 'tasks', '[]'::jsonb),
           upstream, tstzrange(logical_date, logical_date, '[]'), 'passed', '', '', now(), false
    FROM dag_run, concat('page_bench_', substring(dag_id FROM '^page_bench_([0-9]+)$')::int / 2) upstream
    WHERE dag_id LIKE 'page_bench_%' AND dag_id <> 'page_bench_0';
    ANALYZE dag_run, task_instance, stackkit.link_reads;
"""
EMPTY = """
    DELETE FROM stackkit.link_reads WHERE dag_id LIKE 'page_bench_%';
    DELETE FROM dag_run WHERE dag_id LIKE 'page_bench_%';
    DELETE FROM stackkit.finished_runs WHERE dag_id LIKE 'page_bench_%';
"""


def sql(stack: Stack, statements: str) -> None:
    psql = ["/usr/lib/postgresql/17/bin/psql", "-Xq1", "--set=ON_ERROR_STOP=1", "--file=-"]
    stack.exec("postgres", *psql, "airflow", "airflow", stdin=statements)


def grid(stack: Stack) -> tuple[float, int]:
    began = time.perf_counter()
    rows = stack.api.get("/stackkit/pipelines/api/grid", prefix="", first=FIRST, last=LAST)["rows"]
    return time.perf_counter() - began, sum(row["dag_id"].startswith("page_bench_") for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=2, help="fail above this many seconds")
    limit, stack, file = parser.parse_args().limit, Stack(ROOT), ROOT / "dags/page_bench.py"
    file.write_text(DAG_FILE)
    try:
        deadline = time.monotonic() + 180
        while grid(stack)[1] < DAGS:
            if time.monotonic() > deadline:
                sys.exit(f"Airflow did not parse {file} within 3 minutes.")
            time.sleep(2)
        sql(stack, FILL)
        median = statistics.median(grid(stack)[0] for _ in range(7))
    finally:
        file.unlink()
        sql(stack, EMPTY)
    print(f"{DAGS} DAGs by 90 days: {median:.2f} s, the median of 7")
    return int(median > limit)


if __name__ == "__main__":
    sys.exit(main())
