"""What `stack restore` asks of the containers, and what it leaves running. The containers are played by a stub."""

import json
from subprocess import CompletedProcess

import pytest

from stackctl import backups, starting
from stackctl.commands import restore
from stackctl.errors import Problem
from stackctl.main import parser
from stackctl.stack import Stack

DESCRIBED = {
    "created": "2026-01-01",
    "parts": ["metadata", "warehouse"],
    "own": False,
    "has_vault": True,
    "needs_newer_tools": False,
    "settings": {"STACK_TIMEZONE": "Europe/Berlin"},
}


@pytest.fixture
def mounts():
    return []


@pytest.fixture
def run(tmp_path, monkeypatch, mounts):
    steps = []
    (file := tmp_path / "backup.tar").touch()
    monkeypatch.setattr(restore, "prepare", lambda _: None)
    monkeypatch.setattr(starting, "take_down", lambda _: steps.append("down"))
    monkeypatch.setattr(starting, "start", lambda *_: steps.append("start"))
    monkeypatch.setattr(Stack, "compose", lambda *_, **__: None)

    def run(*options, running=True, failing=None, yes=True, **settings):
        def run_once(_, *command, **__):
            mounts.extend(each for each in command if each.startswith("--volume"))
            if step := " ".join(command).partition("stackops.backup ")[2]:
                steps.append(step)
            if failing and step.startswith(failing):
                raise Problem("It failed.")
            return CompletedProcess(command, 0, json.dumps(DESCRIBED), "")

        monkeypatch.setattr(Stack, "run_once", run_once)
        monkeypatch.setattr(backups, "is_up", lambda *_: running)
        args = parser().parse_args(["restore", str(file), *["--yes"] * yes, *options])
        try:
            args.run(args, Stack(tmp_path, settings))
        except Problem:
            steps.append("refused")
        return steps

    return run


def test_h3_with_the_stack_down_the_safety_backup_is_not_skipped(run):
    assert run(running=False) == ["describe", "down", "restore metadata,warehouse STACK_TIMEZONE", "start"]


@pytest.mark.parametrize(
    ("options", "parts"),
    [([], "metadata"), (["--warehouse"], "warehouse"), (["--warehouse", "--metadata"], "metadata,warehouse")],
)
def test_h3_an_outside_warehouse_must_be_named(run, options, parts):
    assert run(*options, "--no-start", WAREHOUSE_URL="postgresql://db/theirs")[-1].split()[1] == parts


def test_a_bad_file_stops_nothing(run):
    assert run(failing="describe") == ["describe", "refused"]


def test_a_failed_restore_leaves_a_running_stack_running(run):
    assert run(failing="restore")[-2:] == ["start", "refused"]


def test_a_failed_restore_leaves_a_stopped_stack_stopped(run):
    assert "start" not in run(failing="restore", running=False)


def test_only_the_container_adds_the_backups_time_zone_to_env(run, tmp_path, mounts):
    run(failing="restore")
    assert (tmp_path / ".env").read_text() == ""
    assert mounts == [f"--volume={tmp_path}/.env:/deployment.env:z"]


def test_a_time_zone_that_env_has_stays(run, mounts):
    assert "restore metadata,warehouse" in run(STACK_TIMEZONE="UTC")
    assert mounts == []


def test_trust_history_does_not_go_with_a_file(run):
    assert run("--trust-history") == ["refused"]


def test_another_stacks_keys_are_not_taken_unasked(run):
    assert run("--keys-only", yes=False) == ["describe", "refused"]


def test_a_failure_to_take_the_keys_leaves_the_stack_running(run):
    assert run("--keys-only", failing="restore-keys")[-2:] == ["start", "refused"]


def test_it_says_that_another_stacks_dags_will_run(run, capsys):
    run(yes=False)
    assert "add --no-start" in capsys.readouterr().out
