"""The Databricks stand-in links to its run pages under Airflow's address."""

import subprocess

import pytest
import yaml

from support.isolation import ROOT


@pytest.mark.parametrize(
    ("url", "expected"), [("", "http://localhost:8081"), ("https://airflow.example/", "https://airflow.example")]
)
def test_the_links_follow_airflow_url(tmp_path, url, expected):
    (tmp_path / "python").write_text('#!/bin/sh\necho "$DATABRICKS_STANDIN_URL"')
    (tmp_path / "python").chmod(0o755)
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["databricks"]
    settings = {"AIRFLOW_URL": url, "AIRFLOW_PORT": "8081"}
    assert set(settings) <= set(service["environment"])
    command = [word.replace("$$", "$") for word in service["command"]]
    printed = subprocess.check_output(command, env=settings | {"PATH": f"{tmp_path}:/bin"}, text=True)
    assert printed == f"{expected}/stackkit/databricks\n"
