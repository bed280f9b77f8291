"""The proxy by itself, in a network that leads nowhere: its paths, and a certificate from a real ACME server."""

import contextlib
import json
import secrets
import subprocess

import pytest
from werkzeug.serving import make_ssl_devcert

from support.containers import container, docker, image
from support.isolation import IMAGE_PREFIX, ROOT
from support.waiting import wait_until

pytestmark = [pytest.mark.long, pytest.mark.servers]

HOST = "airflow.example.test"
IMAGE = f"{IMAGE_PREFIX}-proxy-alone"
PEBBLE = f"""FROM {IMAGE}
USER 0
RUN apt-get update && apt-get install -y --no-install-recommends pebble
"""
ECHO = ':8080 {\n respond "Airflow got {uri}"\n}\n'


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    docker("build", f"--tag={IMAGE}", f"--build-arg=BASE_IMAGE={image('base')}", ROOT / "extras")
    name = docker("network", "create", "--internal", f"stack-test-{secrets.token_hex(3)}")
    (echo := tmp_path_factory.mktemp("echo") / "Caddyfile").write_text(ECHO)
    try:
        with container(
            IMAGE,
            *("caddy", "run", "--config=/Caddyfile"),
            volumes={echo: "/Caddyfile:ro"},
            options=[f"--network={name}", "--network-alias=airflow-apiserver"],
        ):
            yield name
    finally:
        docker("network", "rm", name)


def logs(server):
    return subprocess.run(["docker", "logs", server.id], capture_output=True, text=True).stderr


@contextlib.contextmanager
def proxy(network, files=None, data=None, **settings):
    """As docker-compose.yml starts it."""
    given = dict.fromkeys(("cert", "key", "authority"), "/dev/null") | (files or {})
    mounts = [f"--volume={source}:/run/certificate/{name}.pem:ro" for name, source in given.items()]
    mounts += [f"--volumes-from={data.id}"] if data else []
    options = [f"--network={network}", f"--network-alias={HOST}", "--cap-drop=ALL", *mounts]
    with container(IMAGE, "serve-proxy", env={"TLS_HOST": HOST} | settings, options=options) as server:
        yield server


def ask(server, path, root=None):
    """The body, the status and where it redirects to."""
    trust = ["--cacert", root] if root else ["--insecure"]
    curl = ["curl", "-s", *trust, "--path-as-is", "-w", " %{http_code} %header{location}", f"https://{HOST}:8443{path}"]
    return subprocess.run(["docker", "exec", server.id, *curl], capture_output=True, text=True).stdout.strip()


def wait_for(server, root=None):
    wait_until(lambda: ask(server, "/", root)[:3] not in ("", "000", "502"), lambda: logs(server), 180)
    assert ask(server, "/proxy-health", root) == "200"


@pytest.mark.parametrize("base", ["", "/team/airflow"])
def test_it_passes_on_all_but_the_routes_for_tasks(network, base):
    with proxy(network, AIRFLOW_URL=f"https://{HOST}:8443{base}/") as server:
        wait_for(server)
        for path in (f"{base}/", f"{base}/dags?x=1", base or "/"):
            assert ask(server, path) == f"Airflow got {path} 200"
        for path in ("/execution", "/execution/health", "//execution/health", "/stackkit/links/look"):
            assert ask(server, base + path) == "404"
        if base:
            for path in ("/", "/dags?x=1", "/execution/health", "/team/airflowing"):
                assert ask(server, path) == f"307 {base}{path}"


def test_it_serves_a_certificate_of_ones_own(network, tmp_path):
    cert, key = make_ssl_devcert(str(tmp_path / "own"), HOST)
    with proxy(network, {"cert": cert, "key": key}) as server:
        wait_for(server, "/run/certificate/cert.pem")
    with proxy(network, {"cert": cert, "key": key}, TLS_ACME_EMAIL="ada@example.test") as server:
        assert docker("wait", server.id) == "1"
        assert "not both" in logs(server)


def test_it_gets_a_certificate_by_acme_and_keeps_it(network, tmp_path):
    docker("build", f"--tag={IMAGE}-acme", "-", input=PEBBLE)
    authority, _ = make_ssl_devcert(str(tmp_path / "acme"), "acme.example.test")
    pebble = {"listenAddress": ":14000", "managementListenAddress": ":15000", "httpPort": 80, "tlsPort": 8443}
    pebble |= {"certificate": "/pebble/acme.crt", "privateKey": "/pebble/acme.key"}
    (tmp_path / "pebble.json").write_text(json.dumps({"pebble": pebble}))
    settings = {"TLS_ACME_EMAIL": "ada@example.test", "TLS_ACME_URL": "https://acme.example.test:14000/dir"}
    trust = "/data/root.pem"

    with container(IMAGE, "sleep", "infinity", options=["--network=none", "--volume=/data"]) as data:
        with proxy(network, data=data) as server:  # It has had a local certificate before.
            wait_for(server)
        with container(
            f"{IMAGE}-acme",
            *("pebble", "-config", "/pebble/pebble.json"),
            env={"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"},
            volumes={tmp_path: "/pebble:ro"},
            options=[f"--network={network}", "--network-alias=acme.example.test"],
        ) as acme:
            root = acme.exec("curl", "-sk", "--retry", "20", "--retry-all-errors", "https://localhost:15000/roots/0")
            data.exec("tee", "/data/root.pem", input=root)
            with proxy(network, {"authority": authority}, data, **settings) as server:
                wait_for(server, trust)
                assert ask(server, "/dags", trust) == "Airflow got /dags 200"

        with proxy(network, {"authority": authority}, data, **settings) as server:  # The authority is gone.
            wait_for(server, trust)
