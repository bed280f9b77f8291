"""Safe as it starts."""

import json
import urllib.error
import urllib.request

import pytest

from stackctl import docker


def status_of(url, body=None, token=None):
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers)
    try:
        return urllib.request.urlopen(request).status
    except urllib.error.HTTPError as error:
        return error.code


def inspect(stack):
    found = json.loads(docker.run("inspect", *(each.id for each in stack.control.containers())).stdout)
    return {each["Config"]["Labels"]["com.docker.compose.service"]: each for each in found}


def tell_tales(stack):
    """Each secret, or for a key, a line from its middle."""
    return {name: (value.splitlines() * 4)[3] for name, value in stack.secrets().items()}


def test_login_is_required_and_the_printed_one_works(stack):
    login = json.loads(stack.cli("credentials", "--json").stdout)
    url = login.pop("url")
    assert status_of(f"{url}/auth/token", login) == 201
    assert status_of(f"{url}/auth/token", login | {"password": "airflow"}) == 401
    for path in ("api/v2/dags", "stackkit/graph", "stackkit/plan?dag_id=smoke", "stackkit/databricks/runs/1"):
        assert status_of(f"{url}/{path}") == 401, path
    assert status_of(f"{url}/stackkit/links/look", []) == 401


def test_the_link_token_opens_nothing_else(stack):
    url, token = stack.api.url, stack.secret("link_token")
    assert status_of(f"{url}/stackkit/links/look", [], token) == 200
    assert status_of(f"{url}/api/v2/dags", token=token) in (401, 403)
    assert status_of(f"{url}/stackkit/graph", token=token) in (401, 403)


def test_containers_are_confined(stack):
    containers = inspect(stack)
    bindings = [
        each
        for container in containers.values()
        for port in (container["HostConfig"]["PortBindings"] or {}).values()
        for each in port
    ]
    assert {binding["HostIp"] for binding in bindings} == {"127.0.0.1"}
    for service in set(stack.control.services) - set(docker.ONE_SHOT):
        assert containers[service]["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
        assert containers[service]["HostConfig"]["LogConfig"]["Config"]["max-size"]
        assert containers[service]["State"]["Health"]
        writable = [each["Source"] for each in containers[service]["Mounts"] if each["Type"] == "bind" and each["RW"]]
        own = {"backup": ["backups"], "airflow-keeper": ["incoming"]}  # `stack upload` runs in the keeper.
        assert writable == [str(stack.root / name) for name in own.get(service, [])]
        if service.startswith("airflow-"):
            assert containers[service]["Config"]["User"] == "50000:0"


def test_no_secret_is_in_a_log_a_command_line_or_a_containers_settings(stack):
    stack.cli("smoke")
    containers = stack.control.containers()
    public = json.dumps(inspect(stack)) + "".join(each.log(100_000) for each in containers)
    public += "".join(docker.run("top", each.id, "-eo", "pid,args").stdout for each in containers if each.up)
    public += stack.exec("airflow-worker", "sh", "-c", "find logs -type f -exec cat {} +").stdout
    assert "The word is" in public
    assert [name for name, secret in tell_tales(stack).items() if secret in public] == []


@pytest.mark.parametrize(
    ("service", "expected"),
    [
        ("airflow-worker", {"api_secret_key", "link_token", "redis_password"}),
        ("airflow-dag-processor", {"api_secret_key", "link_token", "metadata_password", "fernet_key"}),
        ("sftp", {"sftp_server_key"}),
        ("databricks", {"databricks_token"}),
    ],
)
def test_a_service_sees_only_its_share_of_the_secrets(stack, service, expected):
    visible = stack.exec(service, "sh", "-c", "env; cat /run/secrets/*/*; cat /vault/* || true").stdout
    assert {name for name, secret in tell_tales(stack).items() if secret in visible} == expected


def test_the_warehouses_login_cannot_open_the_metadata_database(stack):
    def connect(database):
        url = f"postgresql://warehouse:{stack.secret('warehouse_password')}@postgres/{database}"
        return stack.exec("airflow-worker", "psql", url, "-c", "SELECT 1", check=False)

    assert connect("warehouse").returncode == 0
    assert "permission denied for database" in connect("airflow").stderr


def test_connections_are_encrypted_and_the_sftp_host_key_is_pinned(stack):
    stored = stack.sql("SELECT password, extra FROM connection", "airflow")
    assert stored
    assert not any(secret in json.dumps(stored) for secret in tell_tales(stack).values())
    extra = json.loads(stack.api.get("/connections/sftp_default")["extra"])
    assert extra["host_key"].startswith("ecdsa-sha2-nistp256 ")
    assert extra["no_host_key_check"] is False
