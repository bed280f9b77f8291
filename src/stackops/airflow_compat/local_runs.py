"""One run of one DAG in a metadata database that is thrown away, scheduled by Airflow's own rules.

`dag.test()` parses every DAG, needs a migrated database, and goes on after Ctrl-C.
"""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from uuid import UUID

import pendulum
from airflow import settings
from airflow.dag_processing.dagbag import BundleDagBag
from airflow.models import DagRun, TaskInstance, import_all_models
from airflow.models.base import Base
from airflow.models.dagbundle import DagBundleModel
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.tasklog import LogTemplate
from airflow.models.trigger import TRIGGER_FAIL_REPR, Trigger, TriggerFailureReason, handle_event_submit
from airflow.models.xcom import XComModel
from airflow.sdk import XComArg
from airflow.sdk.definitions.mappedoperator import MappedOperator
from airflow.sdk.serde import deserialize
from airflow.serialization.definitions.dag import SerializedDAG
from airflow.serialization.serialized_objects import DagSerialization, LazyDeserializedDAG
from airflow.utils.file import list_py_file_paths
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState, TaskInstanceState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import select, update

BUNDLE = "dags-folder"


class DagFolder:
    """Parses only the files that it is asked to."""

    def __init__(self, path: Path) -> None:
        self._bag = BundleDagBag(path, bundle_path=path, bundle_name=BUNDLE, collect_dags=False)
        with warnings.catch_warnings(action="ignore"):  # A library warns Airflow for each line of .airflowignore.
            self.files = sorted(map(Path, list_py_file_paths(path, safe_mode=False)))
        self.dags: dict[str, Any] = self._bag.dags
        self.errors: dict[str, str] = self._bag.import_errors  # By the file's path within the folder.

    def parse(self, file: Path) -> None:
        self._bag.process_file(str(file), safe_mode=False)


def suppliers(task: Any) -> set[str]:
    """The tasks whose results are among this one's arguments, or say how often it is mapped."""
    arguments: Any
    if isinstance(task, MappedOperator):
        arguments, found = task.partial_kwargs, list(task.iter_mapped_dependencies())
    else:
        arguments, found = [getattr(task, name, None) for name in task.template_fields], []
    found += [each for group in task.iter_mapped_task_groups() for each in group.iter_mapped_dependencies()]
    return {each.task_id for each in (*found, *(each for each, _ in XComArg.iter_xcom_references(arguments)))}


@contextmanager
def throwaway_database() -> Iterator[None]:
    """Points this process's Airflow at a new SQLite database."""

    def reconnect() -> None:
        settings.configure_vars()
        settings.reconfigure_orm()

    try:
        with TemporaryDirectory(prefix="stack-run-") as folder, patch.dict(os.environ):
            os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = f"sqlite:///{folder}/airflow.db"
            os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_ASYNC"] = f"sqlite+aiosqlite:///{folder}/airflow.db"
            reconnect()
            import_all_models()
            with settings.get_engine().begin() as connection:
                connection.exec_driver_sql("PRAGMA synchronous = OFF")
                Base.metadata.create_all(connection)
            with create_session() as session:
                session.add_all([DagBundleModel(name=BUNDLE), LogTemplate(filename="", elasticsearch_id="")])
            yield
    finally:
        reconnect()


@dataclass(frozen=True)
class Instance:
    """A task, or one of the copies of a mapped task."""

    id: UUID
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int
    dag_version_id: UUID
    state: str | None

    @property
    def name(self) -> str:
        return self.task_id + (f"[{self.map_index}]" if self.map_index >= 0 else "")


class LocalRun:
    def __init__(self, dag: Any, logical_date: datetime, conf: dict[str, Any]) -> None:
        plain = DagSerialization.to_dict(dag)
        self._dag = DagSerialization.from_dict(plain)
        date, now = pendulum.instance(logical_date), datetime.now(UTC)
        self.ended = False
        with create_session() as session:
            SerializedDAG.bulk_write_to_db(BUNDLE, None, [LazyDeserializedDAG(data=plain)], session=session)
            SerializedDagModel.write_dag(LazyDeserializedDAG(data=plain), BUNDLE, session=session)
            session.commit()
            self._id = self._dag.create_dagrun(
                run_id=DagRun.generate_run_id(run_type=DagRunType.MANUAL, logical_date=date, run_after=now),
                logical_date=date,
                data_interval=self._dag.timetable.infer_manual_data_interval(run_after=date),
                run_after=now,
                start_date=now,
                conf=conf,
                run_type=DagRunType.MANUAL,
                state=DagRunState.RUNNING,
                triggered_by=DagRunTriggeredByType.TEST,
                session=session,
            ).id

    def schedule(self) -> list[Instance]:
        """One round of the scheduler, but that a retry is due at once. Returns all instances."""
        retry = update(TaskInstance).where(TaskInstance.state == TaskInstanceState.UP_FOR_RETRY)
        with create_session() as session:
            session.execute(retry.values(state=TaskInstanceState.SCHEDULED, try_number=TaskInstance.try_number + 1))
            run = session.get_one(DagRun, self._id)
            run.dag = self._dag
            run.schedule_tis(run.update_state(session=session, execute_callbacks=False)[0], session=session)
            self.ended = run.state != DagRunState.RUNNING
            session.flush()
            columns = [getattr(TaskInstance, name) for name in Instance.__dataclass_fields__]
            return [Instance(*row) for row in session.execute(select(*columns))]

    def set_state(self, instance: Instance, state: str) -> None:
        with create_session() as session:
            session.execute(update(TaskInstance).where(TaskInstance.id == instance.id).values(state=state))

    def count_as_done(self, task_ids: Iterable[str]) -> None:
        with create_session() as session:
            session.execute(update(TaskInstance).where(TaskInstance.task_id.in_(task_ids)).values(state="success"))

    def resume(self, instance: Instance, outcome: Any) -> None:
        """After a deferral, with the trigger's event, the exception that it raised, or None if its time is up."""
        with create_session() as session:
            row = session.get_one(TaskInstance, instance.id)
            if outcome is None:
                row.state, row.trigger_id = TaskInstanceState.SCHEDULED, None
                row.next_method, row.next_kwargs = TRIGGER_FAIL_REPR, {"error": TriggerFailureReason.TRIGGER_TIMEOUT}
            elif isinstance(outcome, BaseException):
                Trigger.submit_failure(row.trigger_id, outcome, session=session)
            else:
                handle_event_submit(outcome, task_instance=row, session=session)

    def returned(self) -> dict[tuple[str, int], Any]:
        """What each task returned, by its id and map index."""
        columns = select(XComModel.task_id, XComModel.map_index, XComModel.value)
        with create_session() as session:
            rows = session.execute(columns.where(XComModel.key == "return_value")).all()
        return {(task_id, map_index): _readable(value) for task_id, map_index, value in rows}


def _readable(stored: Any) -> Any:
    try:
        return deserialize(stored)
    except (ImportError, TypeError):  # Airflow stores any dataclass, but builds only the allowed ones again.
        return stored
