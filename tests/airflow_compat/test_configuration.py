import os
import subprocess
import sys

import pytest

from stackctl import locking
from support.isolation import ROOT

pytestmark = pytest.mark.slow


def mistakes(**changes):
    ours = dict(line.split("=", 1) for line in locking.requirements((ROOT / "config/defaults.env").read_text()))
    code = "from stackops.airflow_compat.configuration import mistakes; print(*mistakes(), sep='\\n', end='')"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | ours | changes, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line for line in done.stdout.splitlines() if "cannot be used" in line or "does not load" in line]


def test_our_own_configuration_has_no_mistake():
    assert mistakes() == []


def test_a_value_a_class_and_a_plugin_that_cannot_work_are_named(tmp_path):
    (tmp_path / "broken.py").write_text("import not_there\n")
    found = mistakes(
        AIRFLOW__CORE__AUTH_MANAGER="not.There",
        AIRFLOW__CORE__PARALLELISM="many",
        AIRFLOW__CORE__PLUGINS_FOLDER=str(tmp_path),
    )
    for cause in ("[core] auth_manager", "[core] parallelism", "not_there"):
        assert any(cause in line for line in found), found
