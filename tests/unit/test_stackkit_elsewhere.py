"""stackkit in an Airflow that is not ours says what it needs."""

import subprocess
import sys

import pytest

import stackkit


def test_a_missing_package_names_the_extra_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "stackkit.days", raising=False)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(ModuleNotFoundError, match=r"needs jinja2.*pip install 'airflow-stack\[stackkit\]'"):
        _ = stackkit.run_period


def test_importing_stackkit_loads_nothing_of_airflow():
    code = "import sys, stackkit; print('monthly' in dir(stackkit), 'airflow' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "True False\n", done.stderr


def test_output_path_guesses_no_folder(monkeypatch):
    monkeypatch.delenv("STACK_DATA_DIR")
    with pytest.raises(RuntimeError, match="Set STACK_DATA_DIR"):
        stackkit.output_path("report.csv")
