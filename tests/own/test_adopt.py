"""`stack adopt`, from a deployment with Airflow's defaults."""

import shutil
from pathlib import Path

import pytest
from cryptography.fernet import Fernet

from stackctl import images
from stackctl.api import Api, ApiError
from stackctl.preparing import prepare
from support.deployment import Deployment
from support.installing import run
from support.isolation import ROOT
from support.waiting import wait_until

pytestmark = [pytest.mark.long, pytest.mark.stack]

PG = "/usr/lib/postgresql/17/bin"
FILL = """
airflow db migrate
airflow users create -u airflow -p airflow -r Admin -f Air -l Flow -e airflow@example.com
airflow connections add sftp_default --conn-uri sftp://me:partners-password@partner.invalid
airflow variables set region eu-north
airflow dags test etl 2020-01-01
"""


@pytest.fixture
def new(tmp_path):
    run(ROOT / "scripts/stack", "init", "new", "--no-samples", cwd=tmp_path)
    deployment = Deployment(tmp_path / "new", source=None)
    try:
        prepare(deployment.control)
        yield deployment
    finally:
        deployment.destroy()


@pytest.fixture(params=[Fernet.generate_key().decode(), ""], ids=["a key", "the empty key"])
def old(request, new, tmp_path):
    root = shutil.copytree(Path(__file__).with_name("old_deployment"), tmp_path / "old")
    (root / "password").write_text("airflow")
    postgres = images.ensure_bases(new.control)["POSTGRES_IMAGE"]
    deployment = Deployment(root, source=None, POSTGRES_IMAGE=postgres, FERNET_KEY=request.param)
    try:
        deployment.compose("up", "--detach")
        ready = [f"{PG}/pg_isready", "-h", "127.0.0.1"]
        wait_until(lambda: deployment.exec("postgres", *ready, check=False).returncode == 0, "Postgres")
        create = "CREATE ROLE airflow LOGIN PASSWORD 'airflow'; CREATE DATABASE airflow OWNER airflow;"
        deployment.exec("postgres", f"{PG}/psql", "-U", "postgres", stdin=create)
        deployment.exec("airflow-scheduler", "sh", "-ec", FILL)
        yield deployment
    finally:
        deployment.destroy()


def test_history_and_secrets_come_across(new, old, tmp_path):
    def refusal(*options):
        done = new.cli("adopt", old.root, *options, check=False)
        assert done.returncode == 1
        return done.stderr

    assert "still running" in refusal()
    old.compose("stop", "airflow-scheduler")
    (cut_off := tmp_path / "cut.dump").write_bytes(b"PGDMP")
    assert "cut off" in refusal("--dump", cut_off)
    assert not (new.dags / "etl.py").exists()
    secrets = "SELECT password AS secret FROM connection UNION ALL SELECT val FROM variable"
    before = old.sql(secrets, "airflow")

    said = new.cli("adopt", old.root).stdout

    assert "default password" in said and "AIRFLOW_VAR_TEAM" in said
    history = new.sql("SELECT logical_date::date AS day, state FROM dag_run WHERE dag_id = 'etl'", "airflow")
    assert history == [{"day": "2020-01-01", "state": "success"}]
    assert new.finish("etl", new.trigger("etl")) == "success"
    stored = str(new.sql(secrets, "airflow"))
    assert "partners-password" not in stored and "eu-north" not in stored
    with pytest.raises(ApiError) as refused:
        Api(new.api.url, lambda: {"username": "airflow", "password": "airflow"}).get("/dags")
    assert refused.value.status == 401
    assert not {"sftp", "databricks"} & {each.service for each in new.control.containers()}
    assert old.sql(secrets, "airflow") == before
    assert "--replace" in refusal()
