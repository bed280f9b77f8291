"""Services that are switched off: what is removed, and what is built all the same."""

import subprocess

import pytest

from stackctl import docker, images, preparing, starting
from stackctl.errors import Problem
from stackctl.main import parser
from stackctl.stack import Stack


def deployment(root, samples, **settings):
    default = int(samples)
    (root / "docker-compose.yml").write_text(f"${{SFTP_STANDIN:-{default}}} ${{DATABRICKS_STANDIN:-{default}}}")
    return Stack(root, {"COMPOSE_COMMAND": "compose", **settings})


def test_a_start_removes_what_was_switched_off_and_nothing_else(tmp_path, monkeypatch):
    running = ["sftp", "sample-data", "databricks", "flower", "proxy", "prometheus", "postgres", "own"]
    calls = []
    monkeypatch.setattr(docker, "containers", lambda _: [docker.Container(s, s, "healthy", {}) for s in running])
    monkeypatch.setattr(docker, "run", lambda *args: calls.append(args))
    starting.remove_switched_off(deployment(tmp_path, False, DATABRICKS_STANDIN="1", COMPOSE_PROFILES="metrics"))
    assert [name for action, name in calls if action == "rm"] == ["sftp", "sample-data", "flower", "proxy"]


def test_down_reaches_the_profiles_that_are_off(tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda *_, env, **__: env)
    environment = deployment(tmp_path, False).compose("down", check=False)
    assert {"standins", "flower", "tls"} <= set(environment["COMPOSE_PROFILES"].split(","))


@pytest.mark.parametrize(
    ("samples", "settings", "built_before", "expected"),
    [
        (True, {"SFTP_HOST": "partner"}, False, ["sftp", "databricks"]),
        (True, {"SFTP_STANDIN": "0", "DATABRICKS_STANDIN": "0"}, False, ["sftp", "databricks"]),
        (True, {"SFTP_HOST": "partner"}, True, ["databricks"]),
        (False, {"SFTP_STANDIN": "1"}, False, ["sftp", "databricks"]),
        (False, {}, False, []),
    ],
)
def test_every_standin_that_compose_sees_has_an_image(tmp_path, monkeypatch, samples, settings, built_before, expected):
    monkeypatch.setattr(images, "exists", lambda _: built_before)
    assert preparing.to_build(deployment(tmp_path, samples, **settings)) == ["secrets", *expected]


@pytest.mark.parametrize(("settings", "reason"), [({}, "switched off"), ({"SFTP_HOST": "partner"}, "external server")])
def test_samples_write_says_why_there_is_no_standin(tmp_path, settings, reason):
    args = parser().parse_args(["samples", "write", "--from=2010-12-01", "--to=2010-12-01"])
    with pytest.raises(Problem, match=reason):
        args.run(args, deployment(tmp_path, False, **settings))
