"""A database that Airflow 3.2 wrote is backed up, migrated and still has its history."""

import tarfile

import pytest

from support.lean import lean_deployment

pytestmark = [pytest.mark.stack, pytest.mark.long]

PROVISION = (
    "from stackops.databases import provision; from stackops.secrets.vault import Vault; provision(Vault.load())"
)
DAG = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("veteran") as dag:
    EmptyOperator(task_id="answer")
"""
RUN_ON_THE_OLD_VERSION = """
set -e
uv venv --quiet /tmp/old
uv pip install --quiet --python /tmp/old 'apache-airflow~=3.2.0' apache-airflow-providers-fab \\
    psycopg2-binary asyncpg 'sqlalchemy<2.1'
unset PYTHONPATH AIRFLOW__CORE__EXECUTOR AIRFLOW__WORKERS__SECRETS_BACKEND
export PATH=/tmp/old/bin:$PATH AIRFLOW__CORE__PLUGINS_FOLDER=/tmp/none AIRFLOW__CORE__DAGS_FOLDER=/opt/airflow/dags/old
airflow version
airflow db migrate
airflow variables set kept from-the-old-version
# Marked, because Airflow 3.2 cannot execute a task with today's versions of its libraries.
airflow dags test veteran 2020-01-01 --mark-success-pattern answer
"""


def test_from_3_2(tmp_path):
    with lean_deployment(tmp_path) as own:
        (own.dags / "old").mkdir()
        (own.dags / "old/veteran.py").write_text(DAG)
        own.compose("up", "--detach", "postgres")
        own.control.run_once("backup", "python", "-c", PROVISION)
        old = own.control.run_once("airflow-cli", "sh", "-c", RUN_ON_THE_OLD_VERSION, check=False)
        assert old.returncode == 0, old.stdout[-6000:] + old.stderr
        assert any(line.startswith("3.2.") for line in old.stdout.splitlines())
        before = own.sql("TABLE alembic_version", "airflow")

        own.start()

        assert own.sql("TABLE alembic_version", "airflow") != before
        [run] = own.api.get("/dags/veteran/dagRuns")["dag_runs"]
        assert own.task_states("veteran", run["dag_run_id"]) == {"answer": "success"}
        assert own.api.get("/variables/kept")["value"] == "from-the-old-version"
        [backup] = (own.root / "backups").glob("before-upgrade-*.tar")
        with tarfile.open(backup) as tar:
            assert "metadata.dump" in tar.getnames()
        own.cli("smoke")
