"""The profiles, a remote worker, two schedulers and outside servers. These tests keep to the year 2006."""

import contextlib
import json
import re
import socket
import ssl
import stat
import subprocess
import sys

import httpx
import pytest

from stackctl import docker, runs
from stackctl.stack import Stack
from stackops.secrets.identities import new_identity
from support.deployment import Deployment, free_port
from support.isolation import ROOT
from support.waiting import wait_until

pytestmark = [pytest.mark.long, pytest.mark.disruptive]

# The one network that the projects share holds only the gateway and the tunnel. Neither network leads out.
TWO_MACHINES = """
services:
  tunnel:
    networks: {{link: {{}}}}
networks:
  default: {{internal: true}}
  link: {{external: true, name: {link}}}
"""


def set_variable(stack, key):
    variable = {"key": key, "value": "yes"}
    action = {"action": "create", "entities": [variable], "action_on_existence": "overwrite"}
    stack.api.patch("/variables", {"actions": [action]})


def test_a_backfill_outlives_one_of_two_schedulers(stack):
    runs_2006 = "FROM dag_run WHERE dag_id = 'top' AND logical_date::date BETWEEN '2006-01-01' AND '2006-02-28'"

    def done():
        return int(stack.sql(f"SELECT count(*) {runs_2006} AND state = 'success'", "airflow")[0]["count"])

    stack.wait_for_dag("top")
    command = [sys.executable, stack.root / "scripts/stack", "backfill", "top"]
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(stack.scale, "airflow-scheduler", 1)
        stack.scale("airflow-scheduler", 2)
        schedulers = [each.id for each in stack.control.containers() if each.service == "airflow-scheduler"]
        assert len(schedulers) == 2
        backfill = subprocess.Popen([*command, "--from", "2006-01-01", "--to", "2006-02-28"])
        cleanup.callback(backfill.kill)
        wait_until(lambda: done() >= 2, "the backfill to be under way", 300)

        # The one that queued the latest task. Docker does not start a container again after `kill`.
        latest = """
            SELECT job.hostname FROM task_instance JOIN job ON job.id = queued_by_job_id
            WHERE task_instance.dag_id = 'top' ORDER BY queued_dttm DESC NULLS LAST LIMIT 1"""
        victim = stack.sql(latest, "airflow")[0]["hostname"]
        assert victim in schedulers
        cleanup.callback(docker.run, "rm", "--force", victim)
        docker.run("kill", victim)
        assert done() < 59

        assert backfill.wait(600) == 0
        assert done() == 59


@pytest.fixture(scope="class")
def grown(stack):
    """The shared stack with all three profiles on, so that it restarts only twice."""
    before = stack.settings()
    ports = {name: str(free_port()) for name in ("TLS_PORT", "PROMETHEUS_PORT", "GATEWAY_PORT")}
    try:
        stack.write_settings(before | ports | {"COMPOSE_PROFILES": "tls,metrics,gateway"})
        stack.compose("build", "proxy", "prometheus", "gateway")
        stack.cli("up", "--no-build", timeout=1800)
        yield stack
    finally:
        stack.write_settings(before)
        stack.cli("up", "--no-build", timeout=1800)
    assert not {"proxy", "prometheus", "gateway"} & {each.service for each in stack.control.containers()}


class TestProfiles:
    @pytest.fixture
    def browser(self, grown):
        authority = grown.exec("proxy", "cat", "/data/caddy/pki/authorities/local/root.crt").stdout
        trust = ssl.create_default_context(cadata=authority)
        url = f"https://localhost:{grown.settings()['TLS_PORT']}"
        with httpx.Client(base_url=url, verify=trust, trust_env=False, timeout=120) as client:
            yield client

    def test_a_person_logs_in_through_the_proxy(self, grown, browser):
        login = json.loads(grown.cli("credentials", "--json").stdout)
        url = login.pop("url")
        assert url == f"https://localhost:{grown.settings()['TLS_PORT']}"
        assert browser.get("/api/v2/dags").status_code == 401

        form = browser.get("/api/v2/auth/login", follow_redirects=True)
        assert str(form.url).startswith(f"{url}/auth/login")
        login["csrf_token"] = re.search(r'name="csrf_token"[^>]*value="([^"]+)"', form.text)[1]
        answer = browser.post(form.url, data=login, headers={"Referer": str(form.url)}, follow_redirects=True)

        assert (answer.status_code, str(answer.url).rstrip("/")) == (200, url)
        assert {"session", "_token"} <= {cookie.name for cookie in browser.cookies.jar}
        assert [cookie.name for cookie in browser.cookies.jar if not cookie.secure] == []
        assert browser.get("/api/v2/dags").status_code == 200

    def test_the_proxy_keeps_the_routes_for_tasks_to_itself(self, grown, browser):
        for method, path, direct in [
            ("GET", "/execution/health", 200),
            ("POST", "/stackkit/links/look", 401),
        ]:
            body = [] if method == "POST" else None
            assert httpx.request(method, grown.api.url + path, json=body, trust_env=False).status_code == direct
            assert browser.request(method, path, json=body).status_code == 404

    def test_every_metric_that_an_alert_uses_arrives(self, grown):
        def ask(path, **query):
            url = f"{grown.url_of('prometheus', 9090)}/api/v1/{path}"
            return httpx.get(url, params=query, trust_env=False, timeout=60).raise_for_status().json()["data"]

        def finds(query):
            return ask("query", query=query)["result"]

        rules = {rule["name"]: rule["query"] for group in ask("rules")["groups"] for rule in group["rules"]}
        assert list(rules) == re.findall(r"alert: (\w+)", (ROOT / "extras/etc/alerts.yml").read_text())
        used = set(re.findall(r"airflow_\w+", " ".join(rules.values())))
        assert used

        def missing():
            return used - set(ask("label/__name__/values"))

        run_id = grown.trigger("running_and_queued")
        try:
            wait_until(lambda: not missing(), missing, 420, interval=2)
            wait_until(
                lambda: {"queue": "nobody"} in [each["metric"] for each in finds(rules["QueueNotServed"])],
                "the queue without a worker to be noticed",
            )
            for rule in ("NoScheduler", "NoTriggerer", "NoDagProcessor"):
                wait_until(lambda rule=rule: not finds(rules[rule]), f"{rule} to see heartbeats")
            assert finds('airflow_pool_open_slots{pool_name="default_pool", instance!=""}')
        finally:
            set_variable(grown, "measured")
            grown.api.patch(runs.run_path("running_and_queued", run_id), {"state": "failed"})

    @pytest.fixture
    def invitation(self, grown, tmp_path):
        grown.cli("invite", "main-machine", "--port", 8444, "--output", path := tmp_path / "invitation.json")
        return path

    def test_an_invitation_is_private_and_holds_only_a_workers_share(self, grown, invitation):
        assert stat.S_IMODE(invitation.stat().st_mode) == 0o600
        text = invitation.read_text()
        held = {name for name, value in grown.secrets().items() if json.dumps(value)[1:-1][:200] in text}
        assert held == {"api_secret_key", "link_token", "redis_password", "remote_worker_identity"}
        assert json.loads(text)["settings"]["SALES_CLOSED_DAYS"] == "Sat"

    def test_the_gateway_answers_only_to_the_workers_certificate(self, grown, invitation, tmp_path):
        tunnel = json.loads(invitation.read_text())["secrets"]["tunnel"]

        def ping_redis(identity):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = False  # The name picks a service, and the certificate is pinned.
            context.load_verify_locations(cadata=tunnel["peer.pem"])
            if identity:
                (path := tmp_path / "identity.pem").write_text(identity)
                context.load_cert_chain(path)
            address = ("127.0.0.1", grown.control.container("gateway").ports[8444])
            with (
                contextlib.suppress(ssl.SSLError, ConnectionError),
                context.wrap_socket(socket.create_connection(address, 60), server_hostname="redis") as link,
            ):
                link.sendall(b"PING\r\n")
                return link.recv(100)
            return b""

        assert ping_redis(tunnel["identity.pem"]).startswith(b"-NOAUTH")  # Redis still wants its password.
        assert ping_redis(None) == b""
        assert ping_redis(new_identity()) == b""

    def test_a_worker_on_another_machine_runs_a_task_and_its_log_shows(self, grown, invitation, tmp_path):
        other = Deployment(tmp_path / "other", source=grown.root)
        (other.dags / "tests").mkdir()
        (other.dags / "tests/growing_dags.py").write_text((grown.dags / "tests/growing_dags.py").read_text())
        other.write_settings(other.settings() | {"WORKER_SLOTS": "2"})
        project = {"COMPOSE_PROJECT_NAME": f"{other.control.project}-remote"}
        remote = Stack(other.root / "remote-worker", other.settings() | project)
        link = f"{other.control.project}-link"
        (remote.root / "docker-compose.override.yml").write_text(TWO_MACHINES.format(link=link))
        gateway = grown.control.container("gateway").id

        with contextlib.ExitStack() as cleanup:
            docker.run("network", "create", "--internal", link)
            cleanup.callback(docker.run, "network", "rm", link)
            docker.run("network", "connect", "--alias=main-machine", link, gateway)
            cleanup.callback(docker.run, "network", "disconnect", link, gateway)
            cleanup.callback(remote.compose, "down", "--volumes", "--timeout=0", check=False)

            other.cli("join", invitation)
            task = ("on_remote_worker", grown.trigger("on_remote_worker"), "use_the_stack")
            grown.wait_for_task(*task, "running")
            wait_until(lambda: "The drop has sales: True" in grown.log(*task), lambda: grown.log(*task))
            assert grown.task(*task)["state"] == "running"
            assert grown.task(*task)["hostname"] == remote.container("airflow-worker").id
            set_variable(grown, "remote_may_end")
            assert grown.finish(*task[:2]) == "success"
            remote.compose("down", capture_output=True, text=True)

        log = grown.log(*task)
        assert "The warehouse says 42" in log
        assert "The last line" in log
