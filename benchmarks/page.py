"""Times the Pipelines page and an idle keeper at 200 linked DAGs, with one month of history and with three years.

    .venv/bin/python benchmarks/page.py

It needs Docker for one Postgres container, and no stack. Exits 1 if a target is missed.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pytest

PIPELINES, MONTH, THREE_YEARS = 20, 31, 1096
TURNS = 7
PAGE_TARGET = 1.0  # Seconds.
IDLE_TARGET = 1.15  # Times the cost at one month. Two runs of the same differ by about this much.
CGROUP = "cat /sys/fs/cgroup/cpu.stat 2> /dev/null || cat /sys/fs/cgroup/cpuacct/cpuacct.usage"

# The DAGs of each pipeline but the first: which one each waits for, and over what window.
LINKS: list[tuple[int, Any]] = [
    *((0, None), (0, None), (1, None), (2, None)),
    *((1, timedelta(days=7)), (3, timedelta(days=7)), (3, "month"), (4, "all"), (4, None)),
]
# Running 219,200 days would take a day, so their rows are written as the scheduler would leave them.
FILL = """
    INSERT INTO dag_run (dag_id, run_id, logical_date, run_after, queued_at, start_date, end_date, updated_at,
                         state, run_type, clear_number, log_template_id)
    SELECT dag_id, 'scheduled__' || day::date, day, day + '24 h', began, began, began + '0.5 s', began + '0.5 s',
           'success', 'scheduled', 0, (SELECT max(id) FROM log_template)
    FROM dag, generate_series('{first} 00:00Z'::timestamptz, '{last} 00:00Z', '24 h') day,
         LATERAL (SELECT day + '24 h' + right(dag_id, 1)::int * interval '1 s' AS began) AS its;
    INSERT INTO task_instance (id, dag_id, run_id, task_id, map_index, state, queued_dttm, start_date, end_date,
                               updated_at, try_number, max_tries, pool, pool_slots)
    SELECT gen_random_uuid(), dag_id, run_id, task_id, -1, 'success', start_date, start_date, end_date,
           end_date, 1, 0, 'default_pool', 1
    FROM dag_run, unnest(ARRAY['wait', 'yesterday', 'work']) task_id
    WHERE task_id = 'work' OR (task_id = 'wait' AND dag_id !~ '0$') OR dag_id ~ '9$';
    UPDATE dag SET next_dagrun = '{last} 00:00Z'::timestamptz + '24 h',
                   next_dagrun_create_after = '{last} 00:00Z'::timestamptz + '48 h';
    ANALYZE;
"""


def _dags(first_day: date) -> list[Any]:
    import stackkit
    from support.pipelines import quiet_dag, work

    dags = []
    for pipeline in range(PIPELINES):
        for number, link in enumerate([None, *LINKS]):
            with quiet_dag(name := f"pipeline_{pipeline}_{number}", first_day=first_day) as dag:
                last = work()
                if link:
                    stackkit.wait_for(f"pipeline_{pipeline}_{link[0]}", window=link[1], task_id="wait") >> last
                if number == len(LINKS):  # A running total.
                    stackkit.wait_for(name, offset=timedelta(days=-1), task_id="yesterday") >> last
            dags.append(dag)
    return dags


def _idle_minute(pipelines: Any) -> Callable[[], None]:
    """What the keeper does in a minute, as often as it does it. Watching files needs a server, and is left out."""
    from stackops.airflow_compat import run_control
    from stackops.alerts.service import Finder
    from stackops.keeper.gaps import fill_gaps
    from stackops.keeper.reparse import Reparser
    from stackops.keeper.reruns import keep_up
    from stackops.pipelines import plans

    finder = Finder()
    chores: list[tuple[int, Callable[[Any], Any]]] = [
        (30, keep_up),
        (20, Reparser().reparse),
        (20, lambda view: run_control.tidy_backfills(view.session)),
        (20, plans.close_finished),
        (12, lambda view: finder.step(datetime.now(UTC))),
        (1, fill_gaps),
    ]

    def minute() -> None:
        for times, chore in chores:
            for _ in range(times):
                with pipelines.view() as view:
                    chore(view)

    return minute


def _measure(server: Any, action: Callable[[], Any], times: int) -> tuple[float, float]:
    """The medians of the seconds that pass, and of the CPU seconds here and in Postgres together."""

    def cpu() -> float:
        first, *rest = server.exec("sh", "-c", CGROUP).split()
        return time.process_time() + (int(rest[0]) / 1e6 if first == "usage_usec" else int(first) / 1e9)

    passed, used = [], []
    for _ in range(times):
        before, began = cpu(), time.perf_counter()
        action()
        passed.append(time.perf_counter() - began)
        used.append(cpu() - before)
    return statistics.median(passed), statistics.median(used)


@contextmanager
def _opened(url: str, monkeypatch: Any) -> Iterator[Any]:
    from stackops.airflow_compat.sessions import new_session
    from support.metadata import Metadata, airflow_connected_to
    from support.pipelines import Pipelines

    with airflow_connected_to(url), new_session() as session:
        yield Pipelines(Metadata(url, session), monkeypatch)


def test_page_and_idle_keeper(
    new_metadata_database: Any, postgres_container: Any, monkeypatch: Any, tmp_path: Path
) -> None:
    monkeypatch.setattr("stackops.alerts.health.MARKS", tmp_path)  # There are no services to be healthy.
    monkeypatch.setattr("stackops.alerts.health.ALWAYS", {})
    server, today = postgres_container[0], datetime.now(UTC).date()
    urls = {days: new_metadata_database() for days in (MONTH, THREE_YEARS)}
    for days, url in urls.items():
        with _opened(url, monkeypatch) as pipelines:
            pipelines.add(*_dags(first := today - timedelta(days=days)))
            pipelines.metadata.sql(FILL.format(first=first, last=today - timedelta(days=1)))
            passed, used = _measure(server, pipelines.keep, 1)
            print(f"\n{days} days: the keeper's first look at it all took {passed:.1f} s ({used:.1f} s of CPU)")
            pipelines.metadata.sql("VACUUM ANALYZE")
            pipelines.metadata.sql("CHECKPOINT")

    # In turns, since a machine's speed varies from one minute to the next.
    page: dict[int, list[float]] = {days: [] for days in urls}
    idle: dict[int, list[float]] = {days: [] for days in urls}
    for _ in range(TURNS):
        for days, url in urls.items():
            with _opened(url, monkeypatch) as pipelines:
                grid, minute = partial(pipelines.client().get, "/pipelines/api/grid"), _idle_minute(pipelines)
                # Yesterday is the last day with a run, and the grid's last column is today.
                cells = [row["cells"] for row in grid(params={"last": str(today)}).json()["rows"]]
                assert [each[:27] for each in cells] == [["done"] * 27] * 200
                page[days].append(_measure(server, grid, 3)[0])
                minute()
                idle[days].append(_measure(server, minute, 1)[1])
                assert pipelines.metadata.sql("SELECT subject FROM stackkit.alerts") == []

    for days in urls:
        print(f"{days} days: the page's grid of 28 days took {_spread(page[days])}")
        print(f"{days} days: an idle minute of the keeper took {_spread(idle[days])} of CPU")
    assert statistics.median(idle[THREE_YEARS]) <= IDLE_TARGET * statistics.median(idle[MONTH])
    assert statistics.median(page[THREE_YEARS]) <= PAGE_TARGET


def _spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    sys.exit(pytest.main([__file__, "-qs", "--tb=short", "-p", "conftest"]))
