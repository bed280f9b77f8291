"""Converting an old metadata database, and finding stuck tasks: real Postgres, Airflow's tables."""

import psycopg
import pytest
import sqlalchemy
from cryptography.fernet import Fernet
from werkzeug.security import check_password_hash, generate_password_hash

from stackops.adopt import convert
from stackops.errors import Problem
from support.isolation import ROOT

OLD, NEW = Fernet.generate_key().decode(), Fernet.generate_key().decode()


@pytest.fixture(scope="module")
def metadata(postgres):
    from airflow.models import import_all_models
    from airflow.models.base import Base
    from airflow.providers.fab.auth_manager.models import User

    import_all_models()
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as server:
        server.execute("CREATE DATABASE old_airflow")
    engine = sqlalchemy.create_engine(f"{postgres}/old_airflow".replace(":", "+psycopg2:", 1))
    for tables in (Base.metadata, User.metadata):
        tables.create_all(engine)
    yield engine, Base.metadata.tables | User.metadata.tables, f"{postgres}/old_airflow"
    engine.dispose()


@pytest.fixture
def database(metadata):
    with psycopg.connect(metadata[2], autocommit=True) as connection:
        yield connection
        for table in ("task_instance", "dag_run", "dag", "connection", "variable", "trigger", "ab_user"):
            connection.execute(f"DELETE FROM {table}")


@pytest.fixture
def insert(metadata, database):
    engine, tables, _ = metadata

    def row(table, **values):
        with engine.begin() as connection:
            connection.execute(tables[table].insert().values(values))

    return row


@pytest.mark.parametrize("key", [OLD, None], ids=["a key", "the empty key"])
def test_every_secret_ends_up_under_the_new_key(database, insert, key):
    def stored(text):
        return Fernet(key).encrypt(text.encode()).decode() if key else text

    flags = {"is_encrypted": bool(key), "is_extra_encrypted": bool(key)}
    insert("connection", conn_id="crm", conn_type="http", password=stored("é%s"), extra=stored("{}"), **flags)
    insert("variable", key="region", val=stored("eu"), is_encrypted=bool(key))
    database.execute(
        "INSERT INTO trigger (classpath, kwargs, created_date) VALUES ('a.B', %s, now())",
        [stored('{"a": 1}')],
    )
    if key:
        with pytest.raises(Problem, match="connection crm"):
            convert.encrypt(database, [], NEW)
    convert.encrypt(database, [key] if key else [], NEW)
    secrets = database.execute(
        "SELECT password, extra, val, kwargs FROM connection c, variable v, trigger "
        "WHERE c.is_encrypted AND c.is_extra_encrypted AND v.is_encrypted"
    ).fetchone()
    assert [Fernet(NEW).decrypt(each).decode() for each in secrets] == ["é%s", "{}", "eu", '{"a": 1}']


def test_only_the_default_password_stops_working(database, insert):
    for name, password in {"airflow": "airflow", "ada": "her own"}.items():
        hashed = generate_password_hash(password, "pbkdf2:sha256:1")
        insert("ab_user", username=name, first_name=name, last_name=name, email=name, password=hashed)
    assert convert.close_default_logins(database) == ["airflow"]
    hashes = dict(database.execute("SELECT username, password FROM ab_user").fetchall())
    assert not check_password_hash(hashes["airflow"], "airflow")
    assert check_password_hash(hashes["ada"], "her own")


def test_an_own_connection_outlasts_the_stacks(database, insert):
    insert("connection", conn_id="warehouse", conn_type="postgres", host="theirs")
    assert not convert.has_history(database, ["warehouse"])
    assert convert.has_history(database, [])
    assert convert.set_aside(database, ["warehouse", "sftp_default"]) == ["warehouse"]
    insert("connection", conn_id="warehouse", conn_type="postgres", host="ours")
    assert convert.put_back(database) == ["warehouse"]
    assert database.execute("SELECT conn_id, host FROM connection").fetchall() == [("warehouse", "theirs")]


def test_only_a_known_airflow_3_is_accepted(database):
    from airflow.utils.db import _REVISION_HEADS_MAP

    with pytest.raises(Problem, match="not a database of Airflow 3"):
        convert.check_version(database)
    database.execute("CREATE TABLE alembic_version AS SELECT %s::text version_num", [_REVISION_HEADS_MAP["3.0.0"]])
    convert.check_version(database)
    database.execute("UPDATE alembic_version SET version_num = 'from_the_future'")
    with pytest.raises(Problem, match="newer Airflow"):
        convert.check_version(database)


def test_a_task_that_waits_behind_running_ones_is_not_stuck(database, insert):
    now, long_ago = sqlalchemy.text("now()"), sqlalchemy.text("now() - interval '1 hour'")
    insert("dag_bundle", name="dags-folder")
    insert("log_template", id=1, filename="", elasticsearch_id="")
    insert(
        "dag",
        dag_id="etl",
        bundle_name="dags-folder",
        max_active_tasks=1,
        is_paused=False,
        max_consecutive_failed_dag_runs=0,
        has_task_concurrency_limits=False,
        timetable_type="",
    )
    insert("dag_run", dag_id="etl", run_id="run", run_type="manual", state="running", run_after=now)
    tasks = {
        "working": {"state": "running", "queue": "default", "last_heartbeat_at": now},
        "waiting": {"state": "queued", "queue": "default", "queued_dttm": long_ago},
        "unserved": {"state": "queued", "queue": "gpu", "queued_dttm": long_ago},
        "silent": {"state": "running", "queue": "heavy", "last_heartbeat_at": long_ago},
    }
    for task_id, fields in tasks.items():
        insert("task_instance", dag_id="etl", run_id="run", task_id=task_id, pool="default_pool", **fields)
    stuck = database.execute((ROOT / "src/stackctl/doctor/stuck.sql").read_text()).fetchall()
    assert stuck == [("queued", "etl", "gpu", 1, "unserved"), ("running", "etl", "heavy", 1, "silent")]
