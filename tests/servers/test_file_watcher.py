"""The keeper's watch over files, and the commands for them, with Airflow's tables and pretended workers."""

import io
import json
import os
import subprocess
import sys
import tarfile
from dataclasses import replace
from datetime import timedelta
from threading import Thread

import pytest

from stackkit.intake import ledger
from stackops.keeper import uploads
from stackops.keeper.files import FileWatcher
from support.intake import (
    DAY,
    NAME,
    OLD,
    ORDERS,
    Task,
    amounts,
    create_orders,
    kept,
    load_day,
    orders_file,
    query,
)
from support.pipelines import quiet_dag, work
from support.quirky_sftp import quirky_server

FILE = orders_file(1, 2, 3)
RAN_AGAIN = [("orders", str(DAY))]


def dag_of(source, dag_id="orders", **options):
    with quiet_dag(dag_id, **options) as dag:
        source.wait()
    return dag


@pytest.fixture
def watch(pipelines, warehouse):
    """One round. The DAG `orders` is there, and the pretended worker really loads."""
    create_orders(warehouse)
    pipelines.add(dag_of(ORDERS))
    pipelines.on_task = lambda dag_id, period, task_id: load_day(period.day)
    watcher = FileWatcher()

    def one_round():
        with pipelines.view() as view:
            watcher.watch(view)

    return one_round


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    with quirky_server(tmp_path_factory.mktemp("server"), monkeypatch) as habits:
        yield habits


@pytest.fixture
def loaded(watch, pipelines, sftp_server):
    sftp_server.put(NAME, FILE, age=2 * OLD)
    pipelines.trigger("orders", DAY)
    pipelines.settle()


def problems(pipelines):
    with pipelines.view() as view:
        return " ".join(view.problems().get("orders", []))


def ran_before(pipelines, days):
    for number in days:
        pipelines.metadata.add_run("orders", str(DAY - timedelta(number)))
    pipelines.keep()


@pytest.fixture
def keeper(monkeypatch, tmp_path_factory):
    """The keeper's half of `stack upload`."""
    monkeypatch.setenv("TMPDIR", str(folder := tmp_path_factory.mktemp("k")))  # Short enough for a socket.
    monkeypatch.setattr(uploads, "SOCKET", folder / uploads.SOCKET.name)
    Thread(target=uploads.serve, args=[lambda: None], daemon=True).start()


def tool(name, *arguments, files=None):
    """As the command line runs it in the keeper's container."""
    bundle = io.BytesIO()
    with tarfile.open(fileobj=bundle, mode="w") as tar:
        for file_name, content in (files or {}).items():
            member = tarfile.TarInfo(file_name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    command = [sys.executable, "-m", f"stackops.operator_tools.{name}", *map(str, arguments)]
    settings = {"AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR", "_AIRFLOW_PROCESS_CONTEXT": "server"}
    done = subprocess.run(command, input=bundle.getvalue(), capture_output=True, env=os.environ | settings)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def test_a_correction_runs_its_day_again_once(loaded, watch, pipelines, sftp_server, warehouse):
    watch()
    assert pipelines.settle() == []

    sftp_server.put(NAME, orders_file(9), age=OLD)
    watch()
    watch()

    assert pipelines.settle() == RAN_AGAIN
    assert amounts(warehouse) == [9]
    watch()
    assert pipelines.settle() == []


def test_d9_a_held_file_shows_until_a_person_decides(loaded, watch, pipelines, sftp_server, warehouse):
    sftp_server.put(NAME, orders_file(1), age=OLD)
    watch()
    state = pipelines.state("orders", DAY)
    assert state.state == "held"
    assert "stack accept orders 2012-03-01" in state.reason

    assert "runs again now" in tool("versions", "accept", "orders", DAY).decode()

    assert pipelines.settle() == RAN_AGAIN
    assert amounts(warehouse) == [1]
    assert pipelines.state("orders", DAY).state == "done"
    assert [line.split()[-1] for line in tool("versions", "list", "orders", DAY).decode().splitlines()] == [
        "state",
        "replaced",
        "table",
    ]
    with tarfile.open(fileobj=io.BytesIO(tool("versions", "save", "orders", DAY, kept()[0].id))) as saved:
        assert saved.extractfile(NAME).read() == FILE


def test_f6_a_day_that_failed_in_an_outage_runs_again_after_it(loaded, watch, pipelines, sftp_server, warehouse):
    sftp_server.put(NAME, orders_file(9), age=OLD)
    watch()
    with sftp_server.stopped():
        pipelines.failing = set(RAN_AGAIN)
        assert pipelines.settle() == RAN_AGAIN
        query(warehouse, "UPDATE intake_ledger SET recorded_at = recorded_at - interval '3 minutes'")
        watch()
        assert pipelines.settle() == []
        assert "cannot be watched" in problems(pipelines)
    pipelines.failing = set()

    watch()

    assert pipelines.settle() == RAN_AGAIN
    assert amounts(warehouse) == [9]
    assert problems(pipelines) == ""


def test_f3_a_round_costs_the_same_however_long_the_history_and_reaches_every_day(watch, pipelines, server, warehouse):
    def questions_in_a_round():
        server.questions.clear()
        watch()
        return len(server.questions)

    ran_before(pipelines, range(80))
    short = max(questions_in_a_round() for _ in range(2))
    ran_before(pipelines, range(80, 160))
    assert max(questions_in_a_round() for _ in range(5)) == short

    oldest = DAY - timedelta(159)
    server.put(f"orders_{oldest}.csv", FILE)
    for _ in range(5):
        watch()
    assert pipelines.settle() == [("orders", str(oldest))]


def test_f8_a_changed_password_is_not_tried_in_every_round(watch, pipelines, server, monkeypatch):
    ran_before(pipelines, [0])
    server.password = "changed"

    for _ in range(5):
        watch()

    assert server.logins == 1
    assert "refused the login" in problems(pipelines)

    corrected = json.loads(os.environ["AIRFLOW_CONN_SFTP_DEFAULT"]) | {"password": "changed"}
    monkeypatch.setenv("AIRFLOW_CONN_SFTP_DEFAULT", json.dumps(corrected))
    watch()
    assert problems(pipelines) == ""


def test_f7_sources_of_two_dags_that_share_a_table_are_stopped(watch, pipelines, server):
    pipelines.add(dag_of(replace(ORDERS, name="returns", path="/sales/returns_%Y%m%d.csv"), "returns"))
    watch()
    assert "orders and returns both replace the rows of orders" in problems(pipelines)

    pipelines.remove_file("returns")
    watch()
    assert problems(pipelines) == ""
    with ledger.connect("warehouse") as db:
        assert ledger.conflict_of(db, "orders") is None


def test_a_source_that_is_taken_out_of_its_dag_holds_nothing_back(loaded, watch, pipelines, sftp_server):
    sftp_server.put(NAME, orders_file(1), age=OLD)
    watch()

    with quiet_dag("orders") as dag:
        work("wait_for_file")
    pipelines.add(dag)
    watch()

    assert pipelines.state("orders", DAY).state != "held"


def test_h2_a_load_that_a_restored_airflow_has_forgotten_runs_again(loaded, watch, pipelines):
    pipelines.metadata.sql("INSERT INTO stackkit.restores VALUES ('metadata', now() - interval '1 day', now())")

    watch()
    assert pipelines.settle() == RAN_AGAIN
    watch()
    assert pipelines.settle() == []


def test_f10_an_upload_says_of_each_day_whether_it_will_load(watch, keeper, pipelines, sftp_server, warehouse):
    pipelines.add(dag_of(ORDERS, first_day="2998-01-01"))
    for day in ("2012-03-01", "2012-03-02", "2012-03-03"):
        sftp_server.put(f"orders_{day}.csv", FILE, age=OLD)
        pipelines.trigger("orders", day)
    pipelines.settle()
    days = {"2012-03-01": orders_file(9), "2012-03-02": orders_file(1), "2012-03-03": FILE}
    days |= dict.fromkeys(["2011-01-01", "2011-01-02", "2998-06-01"], FILE)

    said = tool("upload", files={f"orders_{day}.csv": content for day, content in days.items()}).decode()

    assert sftp_server.names() == sorted(f"orders_{day}.csv" for day in days)
    assert "orders 2012-03-01 will run again by itself" in said
    assert "orders 2012-03-02 will not load by itself" in said
    assert "stack accept orders 2012-03-02" in said
    assert "orders 2012-03-03 has had this content already" in said
    assert "orders 2998-06-01 will load by itself" in said
    assert "stack backfill orders --from 2011-01-01 --to 2011-01-02" in said
    assert pipelines.settle() == RAN_AGAIN


def test_f10_an_upload_into_a_new_folder_makes_it(watch, keeper, sftp_server):
    said = tool("upload", "--folder=sales/partner", files={"prices.csv": FILE}).decode()

    assert sftp_server.read("partner/prices.csv") == FILE
    assert "will not load: no source" in said


def test_only_the_file_that_we_uploaded_need_not_settle(loaded, keeper, pipelines, sftp_server, warehouse, monkeypatch):
    monkeypatch.setenv("INTAKE_SETTLE_TIME", "600")

    assert b"will run again by itself" in tool("upload", files={NAME: orders_file(7, 8, 9)})
    assert Task().start() == f"/sales/{NAME}"
    assert pipelines.settle() == RAN_AGAIN
    assert amounts(warehouse) == [7, 8, 9]

    sftp_server.put(NAME, orders_file(4, 5, 6, 7))
    assert Task().defer().seen["state"] == "growing"


def test_an_upload_does_not_vouch_for_a_partners_file_of_the_same_set(
    watch, keeper, pipelines, sftp_server, monkeypatch
):
    parts = replace(ORDERS, path="/sales/orders_%Y-%m-%d_*.csv", several="all", complete_when=2)
    pipelines.add(dag_of(parts))
    pipelines.on_task = lambda dag_id, period, task_id: load_day(period.day, parts)
    sftp_server.put(f"orders_{DAY}_1.csv", orders_file(1), age=OLD)
    sftp_server.put(f"orders_{DAY}_2.csv", orders_file(2), age=OLD)
    pipelines.trigger("orders", DAY)
    pipelines.settle()
    monkeypatch.setenv("INTAKE_SETTLE_TIME", "600")
    assert b"will run again by itself" in tool("upload", files={f"orders_{DAY}_1.csv": orders_file(3)})
    assert pipelines.settle() == RAN_AGAIN

    sftp_server.put(f"orders_{DAY}_2.csv", orders_file(4, 5))  # It may be half of the file.

    assert b"will be looked at by the keeper" in tool("upload", files={f"orders_{DAY}_1.csv": orders_file(6, 7)})
    assert pipelines.settle() == []
