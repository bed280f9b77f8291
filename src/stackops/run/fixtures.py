"""Fixtures for a deployment's own tests. `scripts/stack test` loads them."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from datetime import date as Date
from typing import TYPE_CHECKING, Any

import pytest

from stackops.errors import Problem
from stackops.run.borrowed import FILE_SETTING, Borrowed

if TYPE_CHECKING:
    from psycopg import Connection

    from stackops.run.running import Result


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("filterwarnings", "ignore:Using `httpx` with `starlette.testclient`")  # Airflow does.
    if FILE_SETTING in os.environ:  # On the stack, a hook in a test's own code could ask production's secrets backend.
        from stackkit.twins.guard import guard_process
        from stackkit.twins.scope import Scope

        config.add_cleanup((guarded := ExitStack()).close)
        guarded.enter_context(guard_process(Scope("A test")))


@pytest.fixture
def run_dag() -> Callable[..., "Result"]:
    """Runs one period of a DAG as `stack run` does. A failed task fails the test, unless `check` is false."""
    from stackops.run import running

    def run(
        dag_id: str,
        date: str | Date | None = None,
        *,
        variables: Mapping[str, str] | None = None,
        check: bool = True,
        **options: Any,
    ) -> "Result":
        __tracebackhide__ = True
        borrowed = Borrowed.load()
        borrowed.variables |= variables or {}
        try:
            result = running.run(running.Request(dag_id, date, **options), borrowed)
        except Problem as problem:
            raise pytest.fail.Exception(str(problem), pytrace=False) from None
        if check and not result.ok:
            bad = [f"{name} ({state})" for name, state in result.states.items() if state not in running.GOOD]
            message = "\n".join([f"{dag_id} {result.period} failed: {', '.join(bad)}", *result.notes])
            raise AssertionError(message) from next(iter(result.errors.values()), None)
        return result

    return run


@pytest.fixture
def scratch_warehouse() -> Iterator["Connection"]:
    """A psycopg connection to the warehouse that `run_dag` writes to. Each statement commits."""
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    from stackops.airflow_compat.local_tasks import LocalWorker

    with LocalWorker(Borrowed.load()).answering():
        connection: Any = PostgresHook("warehouse_test").get_conn()
    with connection:
        connection.autocommit = True
        yield connection
