"""Connections, Variables, pools and queues: wherever they may be defined, and with no stack to ask."""

import pytest
from airflow.secrets.base_secrets import BaseSecretsBackend

from stackops.check.known import declared_in
from support.checking import check, dag, database, sales, unchecked

QUERY = 'SQL(task_id="q", sql="SELECT 1", conn_id={})'.format
S3 = 'Source("s", "s3://bucket/%Y-%m-%d.csv", [Column("A", "a")], table="t", partition="day").wait()'


class Backend(BaseSecretsBackend):
    def get_conn_value(self, conn_id, team_name=None):
        if conn_id == "locked":
            raise PermissionError("the token s3cret was refused")
        return "http://example.invalid" if conn_id == "in_backend" else None


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (QUERY('"crn"'), "crn"),
        ('SQL.partial(task_id="q", sql="SELECT 1").expand(conn_id=["crm", "crn"])', "crn"),
        ('SQL.partial(task_id="q", conn_id="crn").expand(sql=["SELECT 1"])', "crn"),
        (QUERY('"postgres_default"'), "postgres_default"),
        (S3, "aws_default"),
    ],
)
def test_a_connection_that_does_not_exist(dags, body, name):
    folder = dags(a=dag("a", body) + "create_test_dag(a)")
    (finding,) = check(folder, database(connections=["crm"]))
    assert (finding.kind, finding.file, finding.dag) == ("connection", "dags/a.py", "a")
    assert f"no connection {name!r}" in finding.problem
    assert check(folder, database(connections=["crm", name])) == []
    assert check(folder, database(declared={"connection": {"crm", name}})) == []
    assert f"{name}. The stack is not running." in unchecked(folder)


@pytest.mark.parametrize(
    "conn_id", ['"warehouse"', '"in_env"', '"in_backend"', '"{{ params.db }}"', "names()", '"aws_default"', "None"]
)
def test_no_false_alarm_for_a_connection(dags, monkeypatch, conn_id):
    monkeypatch.setenv("AIRFLOW_CONN_IN_ENV", "http://example.invalid")
    monkeypatch.setattr("airflow.configuration.get_custom_secret_backend", lambda *_: Backend())
    folder = dags(a=dag("a", QUERY(conn_id)))
    assert check(folder, database()) == []
    assert unchecked(folder) == ""


def test_a_secrets_backend_that_fails_is_not_the_files_fault(dags, monkeypatch):
    monkeypatch.setattr("airflow.configuration.get_custom_secret_backend", lambda *_: Backend())
    said = unchecked(dags(a=dag("a", QUERY('"locked"'))), database())
    assert "locked" in said and "PermissionError" in said and "s3cret" not in said


def test_a_pool_may_be_declared(dags):
    folder = dags(a=dag("a", 'names.override(pool="slow")()'))
    assert check(folder, database(declared={"pool": {"slow"}})) == []
    assert unchecked(folder) == "Whether these pools exist: slow. The stack is not running."


def test_a_wrong_file_of_declarations_is_a_finding(tmp_path):
    assert declared_in(tmp_path) == ({"connection": set(), "variable": set(), "pool": set()}, [])
    (tmp_path / "config").mkdir()
    (tmp_path / "config/airflow_settings.yaml").write_text("airflow: {pols: []}")
    _, (finding,) = declared_in(tmp_path)
    assert finding.file == "config/airflow_settings.yaml" and "Did you mean pools?" in finding.problem


def test_a_queue_that_no_worker_serves(dags):
    folder = dags(a=dag("a", 'names.override(queue="haevy")(), names.override(queue="heavy")(), names()'))
    (finding,) = check(folder, database(served=[]))
    assert (finding.kind, finding.task) == ("queue", "names")
    assert "queue 'haevy'" in finding.problem and "Did you mean 'heavy'?" in finding.problem
    assert check(folder, database(served=["haevy"])) == []
    assert check(folder, database(queues=["default", "heavy", "haevy"], served=[])) == []
    assert "haevy. The stack is not running." in unchecked(folder)


READS = [
    ('Variable.get("region")', "variable", "region"),
    ('int(Variable.get("region", default=None))', "variable", "region"),
    ('BaseHook.get_connection("crm").host', "connection", "crm"),
]


@pytest.fixture
def as_in_the_command(monkeypatch):
    monkeypatch.setenv("_AIRFLOW_PROCESS_CONTEXT", "server")


@pytest.mark.usefixtures("as_in_the_command")
@pytest.mark.parametrize(("line", "kind", "name"), READS)
def test_a_file_that_reads_from_the_stack_as_it_loads_is_blamed_only_if_that_is_missing(dags, line, kind, name):
    folder = dags(a=line + sales(), b=dag("report", 'wait_for("sales")'))
    said = unchecked(folder)
    assert f"dags/a.py: Whether it loads, and its DAGs. It reads the {kind} {name!r} as it loads" in said
    assert "dags/b.py: Whether the DAG 'sales' exists." in said
    assert "which the next start creates" in unchecked(folder, database(declared={kind: {name}}))
    finding = check(folder, database())[0]
    assert (finding.kind, finding.file) == ("import", "dags/a.py")
    assert f"It reads the {kind} {name!r}, which does not exist." in finding.fix


@pytest.mark.usefixtures("as_in_the_command")
def test_a_read_excuses_neither_a_typo_nor_another_file(dags):
    read = 'Variable.get("region", default="eu")\n'
    findings = check(dags(a=read + sales(), b=read + "no_such_name", c="1 / 0", d=dag("d", 'wait_for("sale")')))
    assert [each.file for each in findings] == ["dags/b.py", "dags/c.py", "dags/d.py"]


@pytest.mark.usefixtures("as_in_the_command")
def test_a_file_that_makes_a_dag_for_each_entry_of_a_variable(dags):
    folder = dags(a='for name in Variable.get("shops", default=[]): globals()[name] = DAG(name)')
    assert unchecked(folder).startswith("dags/a.py: Which DAGs it defines, if any.")
