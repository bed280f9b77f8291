"""The SFTP stand-in lets in who it should, and its health check tells the truth."""

import io
import json
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from support.containers import container, docker, image
from support.sftp import running_server
from support.waiting import wait_until

pytestmark = pytest.mark.servers


def log_of(server):
    command = ["docker", "logs", server.container_id]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True).stdout


def test_airflow_reads_what_the_partner_sent(sftp_server):
    from airflow.providers.sftp.hooks.sftp import SFTPHook

    sftp_server.put("a.csv", b"one\n")
    sftp_server.append("a.csv", b"two\n")
    for conn_id in ("sftp_default", "sftp_default_test"):
        received = io.BytesIO()
        SFTPHook(conn_id).retrieve_file("/sales/a.csv", received)
        assert received.getvalue() == b"one\ntwo\n"


def test_only_the_drop_is_visible(sftp_server):
    with sftp_server.client() as client:
        assert sorted(client.listdir("/")) == ["sales", "web_events"]


def test_the_reader_cannot_write(sftp_server):
    sftp_server.put("a.csv", b"one\n")
    with sftp_server.client() as client:
        client.chmod("/sales/a.csv", 0o666)
    with sftp_server.client("reader") as client:
        with pytest.raises(PermissionError):
            client.open("/sales/a.csv", "w")
        with pytest.raises(PermissionError):
            client.remove("/sales/a.csv")
    assert sftp_server.read("a.csv") == b"one\n"


def test_passwords_are_refused(sftp_server):
    assert not sftp_server.password_login("partner", "partner")


def test_a_backfills_many_connections_are_all_taken(sftp_server):
    with ExitStack() as opened:
        waiting = [opened.enter_context(sftp_server.transport()) for _ in range(25)]
        assert all(transport.is_active() for transport in waiting)
    assert sftp_server.names() == []


def test_health_checks_are_not_logged_but_logins_are(tmp_path):
    with running_server(tmp_path) as server:
        assert server.healthy()
        assert log_of(server).splitlines() == ["Serving /sales and /web_events over SFTP on port 22."]
        server.names()
        assert "Accepted publickey for partner" in log_of(server)


def test_a_hung_server_is_unhealthy(sftp_server):
    docker("kill", "--signal=STOP", sftp_server.container_id)
    try:
        assert not sftp_server.healthy()
    finally:
        docker("kill", "--signal=CONT", sftp_server.container_id)


def test_files_survive_a_restart(sftp_server):
    sftp_server.put("a.csv", b"one\n")
    with sftp_server.stopped():
        assert not sftp_server.healthy()
    assert sftp_server.read("a.csv") == b"one\n"


def test_with_an_external_server_it_serves_nothing(tmp_path):
    with running_server(tmp_path, "--env=SFTP_HOST=partner.invalid") as server:
        assert "serves nothing" in log_of(server)
        assert "sshd" not in docker("top", server.container_id)


def test_the_generator_supplies_the_server_until_the_partner_does(tmp_path):
    (tmp_path / "external").touch()
    (tmp_path / "first_start").write_text(json.dumps({"day": str(datetime.now(UTC).date()), "samples": True}))
    with (
        running_server(tmp_path, "--volume=/srv/sftp") as server,
        container(
            image("sftp"),
            "sample-data",
            "serve",
            options=[f"--volumes-from={server.container_id}", "--network=none"],
        ) as generator,
    ):
        wait_until(lambda: "Wrote" in docker("logs", generator.id), "the first sample files")
        generator.exec("healthcheck")
        generator.exec("sample-data", "write", "--from", "2012-01-01", "--to", "2012-01-01")
        assert len(server.names()) >= 4
        assert b"SAMPLE-20120101" in server.read("sales_2012-01-01.csv")
        with server.client() as client, pytest.raises(PermissionError):
            client.listdir("/.sample-data")

        server.put("sales_2012-01-01.csv", b"real")
        with pytest.raises(AssertionError, match="stopped for good"):
            generator.exec("sample-data", "write", "--from", "2012-01-02", "--to", "2012-01-02")
        generator.exec("sample-data", "remove")
        assert server.names() + server.names("web_events") == ["sales_2012-01-01.csv"]
