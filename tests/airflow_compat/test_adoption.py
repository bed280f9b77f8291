"""Converting an old metadata database: real Postgres, Airflow's tables."""

import psycopg
import pytest
import sqlalchemy
from cryptography.fernet import Fernet
from werkzeug.security import check_password_hash, generate_password_hash

from stackops.airflow_compat import adoption
from stackops.errors import Problem
from support.metadata import for_sqlalchemy

OLD, NEW = Fernet.generate_key().decode(), Fernet.generate_key().decode()


@pytest.fixture
def url(new_metadata_database):
    return new_metadata_database(ours=False)


@pytest.fixture
def database(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def insert(url):
    from airflow.models import import_all_models
    from airflow.models.base import Base
    from airflow.providers.fab.auth_manager.models import User

    import_all_models()
    tables = {**Base.metadata.tables, **User.metadata.tables}
    engine = sqlalchemy.create_engine(for_sqlalchemy(url), poolclass=sqlalchemy.NullPool)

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
            adoption.encrypt(database, [], NEW)
    adoption.encrypt(database, [key] if key else [], NEW)
    secrets = database.execute(
        "SELECT password, extra, val, kwargs FROM connection c, variable v, trigger "
        "WHERE c.is_encrypted AND c.is_extra_encrypted AND v.is_encrypted"
    ).fetchone()
    assert [Fernet(NEW).decrypt(each).decode() for each in secrets] == ["é%s", "{}", "eu", '{"a": 1}']


def test_only_the_default_password_stops_working(database, insert):
    for name, password in {"airflow": "airflow", "ada": "her own"}.items():
        hashed = generate_password_hash(password, "pbkdf2:sha256:1")
        insert("ab_user", username=name, first_name=name, last_name=name, email=name, password=hashed)
    assert adoption.close_default_logins(database) == ["airflow"]
    hashes = dict(database.execute("SELECT username, password FROM ab_user").fetchall())
    assert not check_password_hash(hashes["airflow"], "airflow")
    assert check_password_hash(hashes["ada"], "her own")


def test_an_own_connection_outlasts_the_stacks(database, insert):
    insert("connection", conn_id="warehouse", conn_type="postgres", host="theirs")
    assert not adoption.has_history(database, ["warehouse"])
    assert adoption.has_history(database, [])
    assert adoption.set_aside(database, ["warehouse", "sftp_default"]) == ["warehouse"]
    insert("connection", conn_id="warehouse", conn_type="postgres", host="ours")
    assert adoption.put_back(database) == ["warehouse"]
    assert database.execute("SELECT conn_id, host FROM connection").fetchall() == [("warehouse", "theirs")]


def test_only_a_known_airflow_3_is_accepted(database):
    from airflow.utils.db import _REVISION_HEADS_MAP

    adoption.check_version(database)
    database.execute("UPDATE alembic_version SET version_num = %s", [_REVISION_HEADS_MAP["3.0.0"]])
    adoption.check_version(database)
    database.execute("UPDATE alembic_version SET version_num = 'from_the_future'")
    with pytest.raises(Problem, match="newer Airflow"):
        adoption.check_version(database)
    database.execute("DROP TABLE dag_version CASCADE")
    with pytest.raises(Problem, match="not a database of Airflow 3"):
        adoption.check_version(database)


def test_every_encrypted_column_of_airflow_is_known(database):
    flags = "SELECT table_name, column_name FROM information_schema.columns WHERE column_name LIKE 'is%encrypted'"
    found = {row for row in database.execute(flags) if row[0] != "connection_test_request"}  # That one is emptied.
    assert found == {(table, flag) for table, _, _, flag in adoption.SECRETS if flag}
