"""What is declared in a file, as Airflow reads it from its database."""

import psycopg
import pytest
from airflow.models import Connection, Pool, Variable
from airflow.models.crypto import get_fernet
from cryptography.fernet import Fernet
from sqlalchemy import select

from stackops import declared
from stackops.airflow_compat.declared_rows import DEFAULT_POOL
from stackops.declared import applying
from stackops.declared.uris import connection_from_uri
from stackops.errors import Problem

FILE = """
airflow:
  connections:
    - {conn_id: crm, conn_type: postgres, conn_host: db, conn_port: 5432, conn_password: "${PW}", conn_extra: {a: 1}}
  variables:
    - {variable_name: a/region, variable_value: eu}
  pools:
    - {pool_name: crm, pool_slot: 2}
    - {pool_name: default_pool, pool_slot: 7}
"""


@pytest.fixture
def up(metadata, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__FERNET_KEY", key := Fernet.generate_key().decode())
    get_fernet.cache_clear()

    def up(text, password="first", step=applying.apply):
        (path := tmp_path / "file").write_text(text)
        metadata.session.commit()
        with psycopg.connect(metadata.url, autocommit=True) as connection:
            said = step(connection, declared.read({"PW": password}, path), [key])
        metadata.session.expire_all()
        return [line.partition(": ")[2] for line in said or []]

    yield up
    get_fernet.cache_clear()


def held(metadata):
    def rows(model):
        return metadata.session.scalars(select(model)).all()

    return (
        {each.conn_id: (each.host, each.port, each.password, each.extra_dejson) for each in rows(Connection)},
        {each.key: each.val for each in rows(Variable)},
        {each.pool: each.slots for each in rows(Pool)},
    )


def test_it_adds_updates_and_removes_its_own_and_leaves_the_rest(metadata, up):
    metadata.session.add_all(
        [Connection("ui", "http"), Variable(key="ui", val="x"), Pool(pool="ui", slots=1, include_deferred=False)]
    )
    metadata.session.commit()
    connections, variables, pools = before = held(metadata)
    assert pools["default_pool"] == DEFAULT_POOL["pool", "default_pool"]["slots"]

    assert len(up(FILE)) == 4
    assert held(metadata) == (
        connections | {"crm": ("db", 5432, "first", {"a": 1})},
        variables | {"a/region": "eu"},
        pools | {"crm": 2, "default_pool": 7},
    )
    assert "first" not in str(metadata.sql("SELECT * FROM connection, stackkit.applied"))
    assert up(FILE) == []
    assert up(FILE, "second") == ["updated the connection crm."]
    assert held(metadata)[0]["crm"][2] == "second"
    assert len(up("")) == 4
    assert held(metadata) == before
    assert up("") == []


def test_an_edit_in_the_ui_gives_way_to_the_file_but_is_not_removed_with_it(metadata, up):
    up(FILE)
    metadata.sql("UPDATE connection SET host = 'elsewhere'; DELETE FROM variable")
    assert up(FILE) == ["updated the connection crm.", "added the variable a/region."]
    metadata.sql("UPDATE connection SET host = 'elsewhere'")
    assert any(line.startswith("kept the connection crm") for line in up(""))
    assert held(metadata)[0]["crm"][0] == "elsewhere"


def test_what_was_made_in_the_ui_is_taken_over_only_if_it_is_the_same(metadata, up):
    metadata.session.add(Connection("crm", "postgres", host="db", port=5432, login="", password="ui", extra='{"a":1}'))
    with pytest.raises(Problem, match="the connection crm was made in Airflow"):
        up(FILE, step=applying.rehearse)
    assert "was made in Airflow" in up(FILE)[0]
    up("")
    assert held(metadata)[0]["crm"][2] == "ui"

    up(FILE, "ui", step=applying.rehearse)
    metadata.sql("UPDATE connection SET description = 'Ask Ada'; UPDATE slot_pool SET slots = 7")
    assert "took over the connection crm" in up(FILE, "ui")[0]
    assert up(FILE, "ui") == []
    up(FILE, "next", step=applying.rehearse)
    assert up(FILE, "next") == ["updated the connection crm."]
    up("")  # As in a rollback.
    assert (held(metadata)[0]["crm"][2], held(metadata)[2]) == ("next", {"default_pool": 7})
    assert metadata.sql("SELECT description FROM connection") == [("Ask Ada",)]


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://me%40x:p%2Fw%23@DB.example.com:5433/crm?sslmode=require&timeout=5&empty=",
        "google-cloud-platform://?__extra__=%7B%22project%22%3A%20%22p%22%7D",
        "http://https://me:pw@api.example.com:8443/v1",
        "http://https%3A%2F%2FAPI.example.com",
        "postgres://me@[::1]:5432/db",
        "aws://",
    ],
)
def test_a_uri_means_what_it_means_to_airflow(uri):
    theirs, ours = Connection("c", uri=uri), connection_from_uri(uri)
    assert ours.pop("extra") == theirs.extra_dejson
    assert {key: value or None for key, value in ours.items()} == {key: getattr(theirs, key) or None for key in ours}
