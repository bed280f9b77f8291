"""`stack venv` in a new deployment, judged by a type checker as an editor would use it."""

import sys

import pytest

from support.installing import run
from support.isolation import ROOT

PROBE = """
from airflow.sdk import Variable

import stackkit
from orders.report import report

reveal_type(stackkit.business_day())
reveal_type(report(stackkit.business_day()))
reveal_type(Variable("key").key)
"""


@pytest.mark.long
def test_a_type_checker_knows_airflow_stackkit_and_the_deployments_modules(tmp_path):
    root = tmp_path / "pipelines"
    run(sys.executable, ROOT / "scripts/stack", "init", root, "--no-samples", cwd=tmp_path)
    run(root / "scripts/stack", "new", "orders", cwd=root)
    for _ in range(2):
        run(root / "scripts/stack", "venv", cwd=root)
    python = root / ".venv/bin/python"
    found = run(python, "-I", "-c", "import stackkit; print(stackkit.__file__)", cwd=root).stdout
    assert found.startswith(str(root))

    (root / "dags/probe.py").write_text(PROBE)
    checked = run(sys.executable, "-m", "mypy", f"--python-executable={python}", "dags/probe.py", cwd=root).stdout
    revealed = [line.rpartition(" ")[2].strip('"').removeprefix("builtins.") for line in checked.splitlines()[:3]]
    assert revealed == ["datetime.date", "str", "str"], checked
