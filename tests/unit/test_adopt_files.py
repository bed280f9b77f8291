"""What `stack adopt` reads from the old folder."""

from pathlib import Path

import pytest
from cryptography.fernet import Fernet

from stackctl.adopt import files
from stackctl.adopt.old import OldDeployment
from stackctl.commands.adopt import switch_off_clean_up
from stackctl.errors import Problem
from stackctl.stack import Stack


def folder(root, contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture
def new(tmp_path):
    ours = {
        "dags/taken.py": "",
        "plugins/.airflowignore": "ours/\n",
    }
    return folder(tmp_path / "new", ours)


def test_files_are_copied_and_a_second_time_changes_nothing(tmp_path, new):
    theirs = {
        "dags/team/etl.py": "etl",
        "dags/__pycache__/etl.pyc": "",
        "plugins/.airflowignore": "theirs/\n",
    }
    old = folder(tmp_path / "old", theirs)
    for _ in range(2):
        files.copy(files.to_copy(old, new), old, new)
    assert (new / "dags/team/etl.py").read_text() == "etl"
    assert (new / "plugins/.airflowignore").read_text().split() == ["ours/", "theirs/"]
    assert not (new / "dags/__pycache__").exists()


@pytest.mark.parametrize("name", ["dags/taken.py", "dags/crm/migrations/1.sql"])
def test_a_file_that_would_mean_something_else_here_is_refused(tmp_path, new, name):
    with pytest.raises(Problem, match=name):
        files.to_copy(folder(tmp_path / "old", {name: "theirs"}), new)


def test_keys_are_found_wherever_airflow_may_have_had_them(tmp_path):
    keys = [Fernet.generate_key().decode() for _ in range(5)]
    places = {
        ".env": f"FERNET_KEY={keys[0]}\nOTHER={Fernet.generate_key().decode()}\n",
        "docker-compose.yaml": f"    AIRFLOW__CORE__FERNET_KEY: '${{FERNET_KEY:-{keys[1]}}}'\n",
        "config/airflow.cfg": f"[core]\nfernet_key = {keys[2]},{keys[3]}\n",
    }
    old = OldDeployment(folder(tmp_path, places))
    old.containers = [{"Config": {"Env": [f"AIRFLOW__CORE__FERNET_KEY={keys[4]}", "AIRFLOW_VAR_REGION=eu"]}}]
    assert sorted(old.fernet_keys()) == sorted(keys)
    assert old.own_settings() == ["AIRFLOW_VAR_REGION"]


def test_an_unreadable_file_does_not_hide_a_key_elsewhere(tmp_path, monkeypatch, capsys):
    def read_bytes(path):  # A file's mode would not stop root.
        if path.name == "airflow.cfg":
            raise PermissionError(13, "Permission denied")
        return path.read_text().encode()

    key = Fernet.generate_key().decode()
    old = OldDeployment(folder(tmp_path, {".env": f"FERNET_KEY={key}", "config/airflow.cfg": ""}))
    old.containers = []
    monkeypatch.setattr(Path, "read_bytes", read_bytes)
    assert old.fernet_keys() == [key]
    assert "airflow.cfg: Permission denied" in capsys.readouterr().out


@pytest.mark.parametrize(("own", "log_days"), [("", "0"), ("LOG_RETENTION_DAYS=7\n", "7")])
def test_old_runs_and_logs_are_kept_unless_the_user_chose_otherwise(tmp_path, own, log_days):
    stack = Stack(folder(tmp_path, {".env": own}))
    switch_off_clean_up(stack)
    assert (stack.settings["METADATA_RETENTION_DAYS"], stack.settings["LOG_RETENTION_DAYS"]) == ("0", log_days)
