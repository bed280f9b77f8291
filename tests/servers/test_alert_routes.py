"""Open alerts in the UI and in `stack status`, and the way in for a task on another machine."""

import argparse
import json
import threading
from types import SimpleNamespace

import psycopg
import pytest
import uvicorn
from fastapi import FastAPI
from fastapi.testclient import TestClient

from stackctl.commands import status
from stackctl.errors import Problem
from stackkit import alerts
from stackops.alerts import store
from stackops.alerts.store import Alert, Kind
from support.deployment import free_port
from support.waiting import wait_until


def raised(metadata, *found):
    ids = [store.raise_alert(metadata.session, alert) for alert in found]
    metadata.session.commit()
    return ids


@pytest.fixture
def app(metadata, monkeypatch):
    from stackops.airflow_compat import logins
    from stackops.alerts import routes

    app = FastAPI()
    app.include_router(routes.router, prefix="/stackkit")
    app.state.rights = {"GET": set(), "PUT": set()}
    app.dependency_overrides[logins.get_user] = lambda: "someone"
    monkeypatch.setattr(logins, "readable_dags", lambda user: {"sales", "payroll"})
    monkeypatch.setattr(logins, "may_use_runs", lambda user, method, dag_id: dag_id in app.state.rights[method])
    monkeypatch.setenv("AIRFLOW__STACKKIT__LINK_TOKEN", "token")
    return app


def test_a_user_sees_and_dismisses_only_the_alerts_of_their_dags(app, metadata):
    mine, others, _ = raised(
        metadata,
        Alert(Kind.FAILED, "1", "mine", "", "sales"),
        Alert(Kind.FAILED, "2", "others", "", "payroll"),
        Alert(Kind.SERVICE, "3", "the stack's", ""),
    )
    client = TestClient(app)

    def seen():
        return [alert["subject"] for alert in client.get("/stackkit/alerts").json()["alerts"]]

    assert seen() == []
    app.state.rights["GET"] = {"sales"}
    assert seen() == ["the stack's", "mine"]
    assert client.post(f"/stackkit/alerts/{mine}/dismiss").status_code == 403
    app.state.rights["PUT"] = {"sales"}
    assert client.post(f"/stackkit/alerts/{others}/dismiss").status_code == 404
    assert client.post(f"/stackkit/alerts/{mine}/dismiss").status_code == 204
    assert seen() == ["the stack's"]


def test_a_task_on_another_machine_sends_through_the_api_server(app, metadata, monkeypatch):
    server = uvicorn.Server(uvicorn.Config(app, port=(port := free_port()), log_config=None))
    threading.Thread(target=server.run, daemon=True).start()
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTION_API_SERVER_URL", f"http://127.0.0.1:{port}/execution/")
    try:
        wait_until(lambda: server.started, "the server", interval=0.05)
        alerts.send("From afar", "words")
        alerts.send("Over", "", key="k")
        alerts.resolve("k")
    finally:
        server.should_exit = True
    assert metadata.sql("SELECT subject, body FROM stackkit.open_alerts") == [("From afar", "words")]
    assert TestClient(app).post("/stackkit/alerts", json={"key": None, "subject": "no token"}).status_code == 401


@pytest.fixture
def stack_status(metadata, capsys, tmp_path):
    def sql(query, database):
        copy = f"COPY ({query}) TO STDOUT WITH (FORMAT csv, HEADER)"
        with psycopg.connect(metadata.url) as connection, connection.cursor().copy(copy) as rows:
            return b"".join(rows).decode()

    def run(json=False, dismiss=None, sql=sql):
        stack = SimpleNamespace(root=tmp_path, project="p", states=lambda: [("postgres", "healthy", True)], sql=sql)
        return status.run(argparse.Namespace(json=json, dismiss=dismiss), stack), capsys.readouterr().out

    return run


def test_a2_status_shows_every_open_alert_and_fails_for_an_import_error(stack_status, metadata):
    raised(metadata, Alert(Kind.FAILED, "1", "sales failed", 'one, "two"\nthree', "sales"))
    code, shown = stack_status()
    assert code == 0 and 'sales failed\n    one, "two"\n    three' in shown
    [broken] = raised(metadata, Alert(Kind.IMPORT, "2", "sales no longer imports", "", "sales"))
    code, shown = stack_status(json=True)
    assert (code, [alert["unhealthy"] for alert in json.loads(shown)["alerts"]]) == (1, [False, True])
    assert stack_status(dismiss=str(broken))[0] == 0
    for number in (str(broken), "1 OR true"):
        with pytest.raises(Problem, match="No open alert"):
            stack_status(dismiss=number)
    assert "Alert" not in stack_status(dismiss="all")[1]


def test_status_says_when_it_cannot_read_the_alerts(stack_status):
    def away(query, database):
        raise Problem("connection refused")

    code, shown = stack_status(sql=away)
    assert code == 1 and "postgres" in shown and "cannot be read. connection refused" in shown
