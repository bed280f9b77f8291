"""Reading DAG files as the DAG processor does, and what else `stack check` needs of Airflow's insides."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow import settings
from airflow.dag_processing.dagbag import BundleDagBag
from airflow.sdk import BaseOperator
from airflow.sdk.bases.decorator import determine_kwargs
from airflow.serialization.serialized_objects import DagSerialization
from airflow.utils.dot_renderer import render_dag
from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError

from stackops.airflow_compat.lookups import Lookup, noting_misses

CONNECTIONS = text("SELECT conn_id FROM connection")
POOLS = text("SELECT pool FROM slot_pool")
FIRST_RUNS = text("SELECT dag_id, min(logical_date) FROM dag_run WHERE logical_date IS NOT NULL GROUP BY dag_id")
SUCCEEDED = text("SELECT DISTINCT dag_id FROM dag_run WHERE state = 'success'")


class DagFiles(BundleDagBag):
    """Keeps the DAGs whose id is taken. Within one file, Airflow drops all but one in silence."""

    def __init__(self, path: Path) -> None:
        self.duplicates: list[Any] = []
        self.missed: dict[Path, list[Lookup]] = {}  # What each file asked for in vain as it loaded.
        super().__init__(path, bundle_path=path, bundle_name="dags-folder", safe_mode=False)

    def process_file(self, filepath: Any, only_if_updated: bool = True, safe_mode: bool = True) -> Any:
        missed: list[Lookup] = []
        with noting_misses(missed):
            dags = super().process_file(filepath, only_if_updated, safe_mode)
        if missed:
            self.missed[Path(filepath)] = missed
        return dags

    def bag_dag(self, dag: Any) -> None:
        if dag.dag_id in self.dags:
            self.duplicates.append(dag)
        else:
            super().bag_dag(dag)


def as_stored(dag: Any) -> Any:
    """The DAG as the scheduler reads it back."""
    return DagSerialization.from_dict(DagSerialization.to_dict(dag))


def arguments_of(task: Any) -> Iterator[tuple[str, Any]]:
    """Names and values. For a mapped task, also each value that its file lists for it to be expanded over."""
    if not task.is_mapped:
        yield from ({name: getattr(task, name, None) for name in task.template_fields} | vars(task)).items()
        return
    given = task.expand_input.value
    if isinstance(given, Mapping):  # As from expand(), and not expand_kwargs().
        given = [{name: each} for name, values in given.items() if isinstance(values, list | tuple) for each in values]
    instances = [each for each in given if isinstance(each, Mapping)] if isinstance(given, list | tuple) else []
    yield from (pair for each in (task.partial_kwargs, *instances) for pair in each.items())


def renders_as_usual(task: Any) -> bool:
    """False for an operator that has its own way with its templates."""
    own = ("render_template", "render_template_fields")
    return all(getattr(task.operator_class, name) is getattr(BaseOperator, name) for name in own)


def call_with_context(function: Callable[..., Any], argument: Any, context: dict[str, Any]) -> Any:
    """As an operator calls a user's function: with those keys of the context that it names."""
    return function(argument, **determine_kwargs(function, [argument], context))


def draw(stored_dag: Any, file_format: str) -> bytes:
    return render_dag(stored_dag).pipe(format=file_format)


@dataclass(frozen=True)
class DatabaseFacts:
    pools: frozenset[str]
    first_runs: dict[str, datetime]  # The earliest logical date of each DAG.
    succeeded: frozenset[str]  # The DAGs that have a successful run.
    connections: frozenset[str]


def database_facts() -> DatabaseFacts | None:
    """None if no Postgres with Airflow's tables is within reach, as when the stack is down."""
    if settings.engine is None or settings.engine.dialect.name != "postgresql":
        return None
    try:
        with settings.engine.connect() as connection:
            return DatabaseFacts(
                frozenset(connection.scalars(POOLS)),
                dict(connection.execute(FIRST_RUNS).tuples().all()),
                frozenset(connection.scalars(SUCCEEDED)),
                frozenset(connection.scalars(CONNECTIONS)),
            )
    except SQLAlchemyError:
        return None
