"""The warehouse's read-only logins on a real Postgres, and what a backup does with them and with own variables."""

import psycopg
import pytest

from stackctl import dotenv
from stackctl.commands.warehouse_login import RELOAD
from stackctl.docker import Container
from stackkit.settings.env_file import OwnVariables
from stackops import readers
from stackops.backup import archive, rehearsal, restore
from stackops.errors import Problem
from stackops.operator_tools.warehouse_login import change
from stackops.secrets import endpoints
from stackops.secrets import vault as vaults
from support.backups import sql
from support.containers import container, docker, image
from support.waiting import wait_until

pytestmark = pytest.mark.long
WRITES = [
    "INSERT INTO sales (note) VALUES ('x')",
    "TRUNCATE sales",
    "CREATE TABLE mine (a int)",
    "CREATE TEMP TABLE mine (a int)",
    "CREATE SCHEMA mine",
    "SELECT nextval('sales_id_seq')",
    "SELECT lo_from_bytea(0, 'x')",
    "SELECT rolpassword FROM pg_authid",
]


@pytest.fixture
def machine(new_machine, tmp_path, monkeypatch):
    (tmp_path / "share").mkdir()
    monkeypatch.setattr(readers, "SHARE", tmp_path / "share")
    machine = new_machine().fill()
    yield machine
    if machine.vault.readers:
        change("revoke", "bi")


def login(password, database="warehouse"):
    return endpoints.bundled_url("bi", password, database)


def test_it_reads_present_and_future_tables_and_does_nothing_else(machine):
    machine.sql("warehouse", 'CREATE SCHEMA "Old %s"; CREATE VIEW "Old %s".v AS SELECT 1')
    password = change("add", "bi")["bi"]
    machine.sql("warehouse", "CREATE SCHEMA new; CREATE MATERIALIZED VIEW new.m AS SELECT 2; SELECT lo_create(0)")
    assert sql(login(password), 'SELECT * FROM sales, "Old %s".v, new.m') == [(1, "saved", 1, 2)]
    with psycopg.connect(login(password), autocommit=True) as connection:
        connection.execute("SET default_transaction_read_only = off")
        for statement in WRITES:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)
    for database in ("airflow", "warehouse_test"):
        with pytest.raises(psycopg.OperationalError, match="permission denied for database"):
            sql(login(password, database), "SELECT 1")


def test_repeating_renewing_and_revoking(machine):
    first = change("add", "bi")["bi"]
    assert change("add", "bi") == change("list") == {"bi": first}
    for action in ("renew", "revoke"):
        password = change("list")["bi"]
        with pytest.raises(psycopg.OperationalError), psycopg.connect(login(password)) as session:
            change(action, "bi")
            session.execute("SELECT 1")
        with pytest.raises(psycopg.OperationalError, match="authentication failed"):
            sql(login(password), "SELECT 1")
    with pytest.raises(Problem, match="There is no login bi"):
        change("revoke", "bi")
    for name in ("postgres", "warehouse", "warehouse_readers"):
        with pytest.raises(Problem, match="another role"):
            change("add", name)


def test_a_restore_keeps_a_login_here_and_brings_it_to_a_new_machine(machine, new_machine, capsys):
    earlier = machine.back_up()
    password = change("add", "bi")["bi"]
    later = machine.back_up()
    rehearsal.rehearse(machine.vault, later)
    for backup in (earlier, later):
        machine.restore(backup)
        assert sql(login(password), "SELECT note FROM sales") == [("saved",)]

    change("revoke", "bi")
    machine.restore(later)
    assert machine.vault.readers == {}

    other = new_machine()
    other.restore(later)
    other.state()
    readers.provision(other.vault)
    other.sql("warehouse", "CREATE TABLE since AS SELECT 1")
    assert sql(login(password), "SELECT * FROM sales, since") == [(1, "saved", 1)]
    assert "Not restored" not in capsys.readouterr().out


def test_an_outside_warehouse_closes_the_bundled_one(machine):
    password = change("add", "bi")["bi"]
    vault = machine.vault
    vault.settings["WAREHOUSE_URL"] = "postgresql://unused/db"
    readers.provision(vault)
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        sql(login(password), "SELECT 1")


@pytest.mark.parametrize("bind", ["127.0.0.1", "0.0.0.0"])
def test_the_port_lets_in_these_logins_alone(machine, bind):
    """`bind` is only what the service is told. Its port is on loopback."""
    port = machine.server.url.rpartition(":")[2]
    [server] = [
        line.split()[0] for line in docker("ps", "--format={{.ID}} {{.Ports}}").splitlines() if f":{port}->" in line
    ]
    address = docker("inspect", "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", server)
    password = change("add", "bi")["bi"]
    options = [f"--add-host=postgres:{address}", "--user=50000:0", "--cap-drop=ALL"]
    mounts, environment = {readers.SHARE: "/run/secrets/readers:ro"}, {"READER_BIND": bind}
    with container(
        image("readers"), "serve-readers", ports=[5432], env=environment, volumes=mounts, options=options
    ) as it:
        place = f"127.0.0.1:{it.port(5432)}"

        def reads(user="bi", password=password, path="warehouse?sslmode=require"):
            try:
                return sql(f"postgresql://{user}:{password}@{place}/{path}", "SELECT note FROM sales") == [("saved",)]
            except psycopg.OperationalError:
                return False

        wait_until(reads, Container(it.id, "readers", "running", {}).log, 30)
        assert reads(path="warehouse?sslmode=disable") == (bind == "127.0.0.1")
        assert reads(path="warehouse?options=-cextra_float_digits%3D3%20-cTimeZone%3DUTC&application_name=bi")
        assert not reads("warehouse", machine.vault.secrets["warehouse_password"])
        assert not reads("postgres", machine.vault.secrets["postgres_password"])
        with pytest.raises(psycopg.OperationalError):
            sql(f"postgresql://bi:{password}@{place}/postgres", "SELECT 1")
        renewed = change("renew", "bi")["bi"]
        assert not reads()
        it.exec(*RELOAD)
        wait_until(lambda: reads(password=renewed), Container(it.id, "readers", "running", {}).log, 15)
        assert not reads()
        change("revoke", "bi")
        assert not reads(password=renewed)


def test_own_variables_come_along_to_a_new_machine_only(machine, new_machine, tmp_path):
    vault = machine.vault
    vault.apply(vault.settings, OwnVariables({"AIRFLOW_CONN_CRM": "it's #1"}, {"SIDECAR_PASSWORD": "b"}))
    vault.save(vaults.PATH)
    (tmp_path / "unpacked").mkdir()
    with (file := machine.back_up()).open("rb") as source:
        backup = archive.unpack(source, tmp_path / "unpacked")
    assert restore.describe(backup)["settings"] == {}
    other = new_machine()
    offered = [name for name, value in restore.describe(backup)["settings"].items() if value]
    other.restore(file, take_over=offered)
    assert dotenv.read(other.env_file)[0] == {"AIRFLOW_CONN_CRM": "it's #1", "SIDECAR_PASSWORD": "b"}
    assert other.env_file.stat().st_mode & 0o007 == 0
