"""What `stack run` takes from the stack's databases, and the migrations that it tries on the scratch warehouse."""

from types import SimpleNamespace

import psycopg
import pytest
from airflow.models import Connection, Variable
from cryptography.fernet import Fernet

from stackops import databases, migrations
from stackops.airflow_compat import stored_secrets


@pytest.fixture
def scratch(postgres):
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as server:
        server.execute("DROP DATABASE IF EXISTS warehouse_test WITH (FORCE)")
        databases.create_private_database(server, "warehouse_test", "secret")
        yield f"postgresql://warehouse_test:secret@{postgres.rpartition('@')[2]}/warehouse_test"
        server.execute("DROP DATABASE warehouse_test WITH (FORCE)")


def test_a_draft_can_be_edited_and_renamed(scratch, tmp_path):
    def sql(statement):
        with psycopg.connect(scratch, autocommit=True) as connection:
            return connection.execute(statement).fetchall()

    (folder := tmp_path / "orders/migrations").mkdir(parents=True)
    (folder / "1_old.sql").write_text("CREATE SCHEMA own; CREATE TABLE own.kept (a int)")
    migrations.migrate(scratch, [tmp_path])
    sql("INSERT INTO own.kept VALUES (1) RETURNING a")
    (draft := folder / "2_new.sql").write_text("CREATE TABLE new AS SELECT 1 AS a")
    for _ in range(2):
        migrations.migrate(scratch, [tmp_path], as_drafts=True)
    assert sql("TABLE own.kept") == sql("TABLE new") == [(1,)]

    draft.write_text("CREATE TABLE new AS SELECT 2 AS a")
    migrations.migrate(scratch, [tmp_path], as_drafts=True)
    assert (sql("TABLE own.kept"), sql("TABLE new")) == ([], [(2,)])

    draft.rename(folder / "3_new.sql")
    with psycopg.connect(scratch, autocommit=True) as connection:
        migrations.rehearse(connection, [tmp_path])
    assert sql("SELECT max(name) FROM stack_migrations") == [("orders/2_new.sql",)]
    assert migrations.migrate(scratch, [tmp_path]) == ["orders/1_old.sql", "orders/3_new.sql"]


def test_connections_and_variables_are_read_as_airflow_stored_them(metadata, monkeypatch):
    key = Fernet.generate_key()
    fernet = SimpleNamespace(is_encrypted=True, encrypt=Fernet(key).encrypt, decrypt=Fernet(key).decrypt)
    for module in ("crypto", "variable"):
        monkeypatch.setattr(f"airflow.models.{module}.get_fernet", lambda: fernet)
    fields = {"conn_type": "http", "host": "h", "port": 1, "login": "l", "schema": "s", "password": "p", "extra": "{}"}
    metadata.session.add_all([Connection(conn_id="crm", **fields), Variable(key="word", val="hello")])
    metadata.session.commit()
    other = Fernet.generate_key().decode()
    with psycopg.connect(metadata.url) as database:
        assert stored_secrets.read(database, [other, key.decode()]) == ({"crm": fields}, {"word": "hello"})
        assert stored_secrets.read(database, [other]) == ({}, {})
