"""A fresh metadata database for each test: Airflow's real schema and ours, on real Postgres."""

import contextlib
import itertools
import os
import subprocess
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import psycopg
import pytest

from stackops.migrations import migrate
from support.isolation import ROOT

BUNDLE = "dags-folder"
AIRFLOW_TEMPLATE, FULL_TEMPLATE = "airflow_template", "metadata_template"
URL_SETTING = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "airflow-stack-test"

_numbers = itertools.count()


def for_sqlalchemy(url):
    return url.replace("postgresql:", "postgresql+psycopg2:", 1)


def _on_server(postgres, statement):
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as server:
        server.execute(statement)


@pytest.fixture(scope="session")
def metadata_templates(postgres_container, postgres):
    """Airflow's migration is slow, so its result is kept on disk for each version."""
    server, _ = postgres_container
    dump = CACHE / f"airflow-{version('apache-airflow')}-fab-{version('apache-airflow-providers-fab')}.sql"
    login = ("--username=postgres", f"--dbname={AIRFLOW_TEMPLATE}")
    _on_server(postgres, f"CREATE DATABASE {AIRFLOW_TEMPLATE}")
    if dump.exists():
        server.exec("psql", *login, "--set=ON_ERROR_STOP=1", input=dump.read_text())
    else:
        environment = os.environ | {
            URL_SETTING: for_sqlalchemy(f"{postgres}/{AIRFLOW_TEMPLATE}"),
            "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
        }
        subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], env=environment, check=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = dump.with_suffix(f".{os.getpid()}")
        partial.write_text(server.exec("pg_dump", *login, "--no-owner") + "\n")
        partial.replace(dump)
    _on_server(postgres, f"CREATE DATABASE {FULL_TEMPLATE} TEMPLATE {AIRFLOW_TEMPLATE}")
    migrate(f"{postgres}/{FULL_TEMPLATE}", [ROOT / "src/stackops"])


@pytest.fixture
def new_metadata_database(postgres, metadata_templates):
    """A function that gives the URL of a new copy. With `ours=False` it lacks the schema `stackkit`."""
    names = []

    def create(ours=True):
        names.append(name := f"metadata_{next(_numbers)}")
        _on_server(postgres, f"CREATE DATABASE {name} TEMPLATE {FULL_TEMPLATE if ours else AIRFLOW_TEMPLATE}")
        return f"{postgres}/{name}"

    yield create
    for name in names:
        _on_server(postgres, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@contextlib.contextmanager
def airflow_connected_to(url):
    """Point Airflow at `url`, in this process and in those that it starts."""
    from airflow import settings

    def reconnect():
        settings.configure_vars()
        settings.reconfigure_orm()

    changed = {URL_SETTING: for_sqlalchemy(url), "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0"}
    before = {name: os.environ.get(name) for name in changed}
    os.environ.update(changed)
    reconnect()
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        reconnect()


class Metadata:
    """Fills the database through Airflow's own code. Each method commits."""

    def __init__(self, url, session):
        self.url, self.session = url, session

    def sql(self, statement, parameters=None):
        """The rows of a statement, run on a connection of its own."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def add_dag(self, *dags, paused=False):
        """Store DAGs as the DAG processor does. Storing a changed DAG again is an edit."""
        from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db
        from airflow.models import DagModel
        from airflow.models.dagbundle import DagBundleModel

        if not self.session.get(DagBundleModel, BUNDLE):
            self.session.add(DagBundleModel(name=BUNDLE))
            self.session.commit()
        bag = DagBag(os.devnull, collect_dags=False)
        for dag in dags:
            dag.relative_fileloc = dag.relative_fileloc or f"{dag.dag_id}.py"
            bag.dags[dag.dag_id] = dag
        sync_bag_to_db(bag, BUNDLE, None, session=self.session)
        self.session.commit()
        assert not self.sql("SELECT stacktrace FROM import_error WHERE filename = %s", [dags[0].relative_fileloc])
        for dag in dags:
            self.session.get_one(DagModel, dag.dag_id).is_paused = paused
        self.session.commit()

    def dag(self, dag_id):
        """The latest serialised DAG, as the scheduler sees it."""
        from airflow.models.serialized_dag import SerializedDagModel

        return self.session.scalars(SerializedDagModel.latest_item_select_object(dag_id)).one().dag

    def add_run(self, dag_id, logical_date, state="success", *, run_type="scheduled", tasks=None, **fields):
        """A run and its task instances. Those that `tasks` gives no state succeed if the run does."""
        import pendulum
        from airflow.timetables.base import TimeRestriction
        from airflow.utils.state import DagRunState
        from airflow.utils.types import DagRunTriggeredByType, DagRunType

        dag, now = self.dag(dag_id), pendulum.now("UTC")
        if isinstance(logical_date, str):
            logical_date = pendulum.parse(logical_date)
        defaults = {"run_after": now, "triggered_by": DagRunTriggeredByType.TEST}
        if logical_date:
            logical_date = pendulum.instance(logical_date)
            due = dag.timetable.next_dagrun_info(
                last_automated_data_interval=None, restriction=TimeRestriction(logical_date, None, catchup=True)
            )
            if due and due.logical_date == logical_date:
                defaults["data_interval"] = due.data_interval
                if run_type != "manual":
                    defaults["run_after"] = due.run_after
            else:
                defaults["data_interval"] = dag.timetable.infer_manual_data_interval(run_after=logical_date)
        defaults["run_id"] = f"{run_type}__{(logical_date or now).isoformat()}"
        run = dag.create_dagrun(
            logical_date=logical_date,
            run_type=DagRunType(run_type),
            state=DagRunState.QUEUED,
            session=self.session,
            **defaults | fields,
        )
        self.session.commit()
        everything = dict.fromkeys(dag.task_ids, "success") if state == "success" else {}
        for task_id, task_state in (everything | (tasks or {})).items():
            self.set_task(run, task_id, task_state)
        self.set_run(run, state)
        return run

    def set_run(self, run, state):
        from airflow.utils.state import DagRunState

        self.session.refresh(run)
        if state != "queued" and not run.start_date:
            run.start_date = datetime.now(UTC)
        run.set_state(DagRunState(state))
        self.session.commit()

    def task(self, run, task_id, map_index=-1):
        """The task's current try."""
        self.session.expire_all()
        return run.get_task_instance(task_id, map_index=map_index, session=self.session)

    def set_task(self, run, task_id, state, map_index=-1, **columns):
        """Give the current try a state with the dates that go with it, and any other `columns`."""
        instance, now = self.task(run, task_id, map_index), datetime.now(UTC)
        instance.state = state
        if state in ("queued", "running", "deferred", "up_for_reschedule", "up_for_retry", "success", "failed"):
            instance.try_number = max(instance.try_number, 1)
            instance.queued_dttm = instance.queued_dttm or now
        if state not in (None, "scheduled", "queued"):
            instance.start_date = instance.start_date or now
        ended = state in ("success", "failed", "skipped", "upstream_failed", "up_for_retry")
        instance.end_date = now if ended else None
        for name, value in columns.items():
            assert hasattr(instance, name), name
            setattr(instance, name, value)
        self.session.commit()
        return instance

    def retry(self, run, task_id, state="success", map_index=-1):
        """Fail the current try as the scheduler does, and give the next one `state`. The task needs `retries`."""
        failed = self.set_task(run, task_id, "running", map_index)
        number = failed.try_number
        failed.task = self.dag(run.dag_id).get_task(task_id)
        failed.handle_failure("It failed.", session=self.session)
        self.session.commit()
        assert self.task(run, task_id, map_index).state == "up_for_retry", f"{task_id} has no retries left."
        return self.set_task(run, task_id, state, map_index, try_number=number + 1)


@pytest.fixture
def metadata(new_metadata_database):
    """A `Metadata`, whose database Airflow's `create_session` also opens."""
    from airflow import settings

    url = new_metadata_database()
    with airflow_connected_to(url), settings.NonScopedSession() as session:
        yield Metadata(url, session)
