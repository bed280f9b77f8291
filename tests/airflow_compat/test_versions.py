"""Which Airflow the stack accepts."""

import re
import subprocess
import sys

import psycopg
import pytest

from stackops.airflow_compat import versions
from stackops.errors import Problem
from support.isolation import ROOT


def test_the_locked_airflow_is_accepted(monkeypatch):
    locked = dict(re.findall(r"(?m)^(apache-airflow\S*)==(\S+)", (ROOT / "requirements/airflow.txt").read_text()))
    monkeypatch.setattr(versions, "version", locked.__getitem__)
    versions.refuse_untested()
    for package, other in (("apache-airflow", "3.4.0b2"), ("apache-airflow-core", "3.3.1")):
        monkeypatch.setattr(versions, "version", (locked | {package: other}).__getitem__)
        with pytest.raises(Problem, match=f"{package} {other}, and .* tested only with {locked[package]}"):
            versions.refuse_untested()


def test_asking_does_not_load_airflow():
    code = "import sys, stackops.airflow_compat.diagnosis; sys.exit('airflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_database_is_recognised_as_airflows(new_metadata_database, postgres):
    with psycopg.connect(new_metadata_database(ours=False)) as migrated:
        assert versions.has_airflow_tables(migrated)
        assert versions.knows_migration(*migrated.execute("SELECT version_num FROM alembic_version").fetchone())
    with psycopg.connect(f"{postgres}/postgres") as empty:
        assert not versions.has_airflow_tables(empty)
