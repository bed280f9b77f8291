"""Prometheus' settings and alert rules, checked by its own promtool."""

import re

import pytest
import yaml

from stackctl import images
from support.containers import docker
from support.deployment import Deployment
from support.isolation import ROOT

pytestmark = [pytest.mark.servers, pytest.mark.long]

EXTRAS = ROOT / "extras"


@pytest.fixture(scope="module")
def promtool(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("extras"))
    images.ensure_bases(deployment.control)
    deployment.compose("build", "prometheus")
    run = ["run", "--rm", "--network=none", f"--volume={EXTRAS}:/extras:ro", "--user=0"]
    return lambda *args: docker(*run, images.name(deployment.control, "prometheus"), "promtool", *args)


def test_the_settings_are_valid(promtool):
    assert "1 rule files found" in promtool("check", "config", "/etc/stack/prometheus.yml")


def test_the_rules_fire_when_they_should_and_only_then(promtool):
    assert "SUCCESS" in promtool("test", "rules", "/extras/alerts_test.yml")


def test_every_rule_is_seen_to_fire():
    rules = set(re.findall(r"alert: (\w+)", (EXTRAS / "etc/alerts.yml").read_text()))
    tests = yaml.safe_load((EXTRAS / "alerts_test.yml").read_text())["tests"]
    assert rules
    assert rules == {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case}
