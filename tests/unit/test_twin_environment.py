"""A twin's file must not take production's connection from the environment while it is parsed."""

import os
import subprocess

import pytest

from stackkit.twins import environment, secrets


@pytest.mark.parametrize(
    ("top_of_file", "noticed"),
    [
        (lambda: os.environ["AIRFLOW_CONN_CRM"], {"crm"}),
        (lambda: os.getenv("AIRFLOW_CONN_CRM"), {"crm"}),
        (lambda: {**os.environ}, {"crm"}),
        (lambda: os.environ.copy(), {"crm"}),
        (lambda: os.getenv("AIRFLOW_CONN_ABSENT"), set()),
        (lambda: subprocess.run(["true"], env=os.environ), set()),
    ],
)
def test_what_is_noticed(monkeypatch, top_of_file, noticed):
    monkeypatch.setenv("AIRFLOW_CONN_CRM", "postgres://production")
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "orders_test")
    monkeypatch.setattr(secrets, "read_while_parsing", early := set())
    environment.watch_connections()
    try:
        top_of_file()
    finally:
        os.environ.__class__ = environment.Environment
    assert early == noticed
