"""An edit to one file of the samples changes the fingerprint of exactly the DAGs that use it."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from stackkit.fingerprints import fingerprint
from support.isolation import ROOT


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(ROOT / "dags/samples", tmp_path / "dags/samples")


def fingerprints(samples):
    files = [file for file in samples.glob("*/*_dag.py") if "twin" not in file.name and "patterns" not in file.parts]
    return {
        file.name.removesuffix("_dag.py"): fingerprint(SimpleNamespace(fileloc=file, relative_fileloc=None, tasks=[]))
        for file in files
    }


def test_each_file_counts_for_the_dags_that_use_it(samples):
    found = fingerprints(samples)
    users = {
        "revenue/sql/insert_revenue_7d.sql": {"revenue_7d"},
        "revenue/sql/insert_monthly_close.sql": {"monthly_close"},
        "revenue/sql/lock.sql": {"revenue_7d", "monthly_close"},
        "customers/sql/add_day.sql": {"customers"},
        "customer_segments/notebooks/labels.py": {"customer_segments"},
        "customer_segments/sql/expected_segments.sql": set(),
        "marts/tables.yml": {"marts"},
        "marts/tables/invoices.sql": {"marts"},
        "sales/sql/no_samples_outside.sql": {"sales"},
    }
    assert {file: {dag for dag in found if f"dags/samples/{file}" in found[dag]} for file in users} == users

    counted = {name for files in found.values() for name in files}
    queries = {f"dags/samples/{file.relative_to(samples)}" for file in samples.glob("*/sql/*.sql")}
    idle = {name for name in queries if "/twins/" in name or "remove_samples" in name or "expected_" in name}
    assert queries - counted == idle
    assert [name for name in counted if "README" in name or "migrations" in name] == []


def test_a_reformat_changes_no_fingerprint(samples):
    before = fingerprints(samples)
    style = ["--isolated", "--no-cache", "--line-length=50", "--config", "format.quote-style='single'"]
    subprocess.run([sys.executable, "-m", "ruff", "format", *style, samples], check=True, capture_output=True)
    for file in samples.rglob("*.sql"):
        text = file.read_text().replace("SELECT", "select").replace("\nFROM ", "\n\n  from\n    ")
        file.write_text(f"-- It's new.\n{text}", newline="\r\n")
    assert fingerprints(samples) == before
