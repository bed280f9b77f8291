"""`send` against real SMTP and HTTP servers on the loopback address."""

import email
import email.policy
import json
import os
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stackkit.alerts import delivery, send

SECRET = "s3cret-t0ken"


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("ALERT_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)

    def change(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"ALERT_{name.upper()}", str(value))

    return change


@pytest.fixture(autouse=True)
def no_secret_in_the_log(caplog):
    yield
    assert SECRET not in "".join(caplog.handler.format(record) for record in caplog.get_records("call"))


@pytest.fixture
def certificate(tmp_path):
    """A self-signed certificate for localhost, with its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.now(UTC)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path = tmp_path / "localhost.pem"
    path.write_bytes(private + signed.public_bytes(pem))
    return path


@pytest.fixture
def tls(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return context


@pytest.fixture
def mail_server(settings, tls):
    def start(security):
        received = []

        class Inbox:
            async def handle_DATA(self, server, session, envelope):
                message = email.message_from_bytes(envelope.content, policy=email.policy.default)
                received.append((envelope.rcpt_tos, message))
                return "250 OK"

        def authenticate(server, session, envelope, mechanism, login):
            return AuthResult(success=login.password == SECRET.encode(), handled=False)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        # aiosmtpd counts only STARTTLS as encryption when it decides whether to offer a login.
        options = {
            "none": {},
            "starttls": {"tls_context": tls},
            "tls": {"ssl_context": tls, "auth_require_tls": False},
        }[security]
        server = Controller(Inbox(), "127.0.0.1", port, authenticator=authenticate, **options)
        server.start()
        servers.callback(server.stop)
        settings(smtp_host="localhost", smtp_port=port, smtp_security=security, email_to="a@example.com")
        return received

    with ExitStack() as servers:
        yield start


@pytest.fixture
def webhook(settings, tls):
    def start(status=200, scheme="http"):
        received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(status, f"About {self.path}")
                self.send_header("Location", "/elsewhere")
                self.end_headers()

        server = servers.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        if scheme == "https":
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.callback(server.shutdown)
        settings(webhook_url=f"{scheme}://localhost:{server.server_port}/{SECRET}")
        return received

    with ExitStack() as servers:
        yield start


def test_without_a_channel_the_alert_is_logged(caplog):
    send("sales failed", "Day: 2015-01-01")
    assert caplog.messages == ["ALERT: sales failed\nDay: 2015-01-01"]


def test_both_channels_get_the_alert_once(mail_server, webhook, settings, caplog):
    mails, posts = mail_server("none"), webhook()
    settings(email_to="a@example.com, Bea <b@example.com>")
    send("Größe failed", "1 < 2 in Köln")
    [(recipients, mail)] = mails
    assert recipients == ["a@example.com", "b@example.com"]
    assert (mail["Subject"], mail.get_content().strip()) == ("Größe failed", "1 < 2 in Köln")
    assert posts == [{"subject": "Größe failed", "body": "1 < 2 in Köln", "text": "Größe failed\n1 &lt; 2 in Köln"}]
    assert "not delivered" not in caplog.text


def test_odd_characters_stay_text(mail_server):
    mails = mail_server("none")
    send("failed\r\nCc: c@example.com", "a\x00b\udcff")
    [(recipients, mail)] = mails
    assert recipients == ["a@example.com"]
    assert (mail["Subject"], mail.get_content().strip()) == ("failed Cc: c@example.com", "a b")


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_email_goes_only_to_a_trusted_server(security, mail_server, settings, certificate, caplog):
    mails = mail_server(security)
    settings(smtp_user="airflow", smtp_password=SECRET)
    send("untrusted", "")
    assert "certificate is not trusted" in caplog.text
    settings(ca_file=certificate)
    send("trusted", "")
    assert [mail["Subject"] for _, mail in mails] == ["trusted"]


def test_a_webhook_goes_only_to_a_trusted_server(webhook, settings, certificate, caplog):
    posts = webhook(scheme="https")
    send("untrusted", "")
    assert "certificate is not trusted" in caplog.text
    settings(ca_file=certificate)
    send("trusted", "")
    assert [post["subject"] for post in posts] == ["trusted"]


def test_a_wrong_password_is_reported(mail_server, settings, certificate, caplog):
    mails = mail_server("starttls")
    settings(smtp_user="airflow", smtp_password=f"{SECRET}-old", ca_file=certificate)
    send("sales failed", "")
    assert not mails
    assert "535" in caplog.text


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        ({"smtp_security": "starttls"}, "STARTTLS extension not supported"),
        ({"smtp_security": "yes"}, "ALERT_SMTP_SECURITY must be one of"),
        ({"smtp_port": "smtp"}, "ALERT_SMTP_PORT must be a number"),
        ({"smtp_user": "airflow", "smtp_password": SECRET}, "unencrypted"),
        ({"email_to": ""}, "ALERT_EMAIL_TO is not set"),
        ({"smtp_host": ""}, "ALERT_SMTP_HOST is not set"),
    ],
)
def test_a_mistake_in_one_channel_is_named_and_spares_the_other(
    mistake, reason, mail_server, webhook, settings, caplog
):
    mails, posts = mail_server("none"), webhook()
    settings(**mistake)
    send("sales failed", "")
    assert (len(mails), len(posts)) == (0, 1)
    assert reason in caplog.text


@pytest.mark.parametrize("status", [302, 404, 500])
def test_a_refused_or_redirected_webhook_is_reported(status, webhook, caplog):
    webhook(status)
    send("sales failed", "the details")
    assert f"not delivered by webhook: the server answered HTTP {status}" in caplog.text
    assert "the details" in caplog.text


@pytest.mark.parametrize("typo", [("http://", ""), ("//", f"//me:{SECRET}@"), (SECRET, f"{SECRET} x")])
def test_a_mistyped_url_is_reported_without_being_quoted(typo, webhook, settings, caplog):
    posts = webhook()
    settings(webhook_url=os.environ["ALERT_WEBHOOK_URL"].replace(*typo))
    send("sales failed", "")
    assert not posts
    assert "not delivered by webhook" in caplog.text


def test_a_silent_server_is_given_up_on(settings, monkeypatch, caplog):
    monkeypatch.setattr(delivery, "TIME_LIMIT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings(webhook_url=f"http://127.0.0.1:{silent.getsockname()[1]}/{SECRET}")
        send("sales failed", "")
    assert "not delivered by webhook" in caplog.text


def test_sending_needs_no_airflow():
    code = "import sys, stackkit.alerts as a; a.send('subject', 'body'); sys.exit('airflow' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "ALERT: subject" in result.stderr
