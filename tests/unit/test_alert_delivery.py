"""One try at a channel, against real SMTP and HTTP servers on the loopback address."""

import email
import email.policy
import json
import os
import re
import socket
import ssl
import threading
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
import requests
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stackops.alerts import channels, transports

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


def send(subject="sales failed", body="the details"):
    """What went wrong, by channel."""
    problems = {}
    for channel in channels.names():
        try:
            transports.send(channel, subject, body)
        except Exception as error:
            problems[channel] = transports.explain(error)
    assert SECRET not in str(problems)
    return problems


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
                self.wfile.write(b"ok")  # As Slack does.

            def do_GET(self):
                self.send_response(200)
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


@pytest.fixture
def chat(webhook, monkeypatch):
    """What Apprise posts, whichever service it is meant for. Each request goes to the local server instead."""

    def start(status=200):
        posts, asked = webhook(status), []
        local, real_send = os.environ["ALERT_WEBHOOK_URL"], requests.adapters.HTTPAdapter.send
        monkeypatch.delenv("ALERT_WEBHOOK_URL")

        def locally(adapter, request, **options):
            asked.append(request.url)
            request.url = local
            return real_send(adapter, request, **options)

        monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", locally)
        monkeypatch.setattr(transports, "_open", lambda *args: pytest.fail("It did not go through Apprise."))
        return asked, posts

    return start


def test_both_channels_get_the_alert_once(mail_server, webhook, settings):
    mails, posts = mail_server("none"), webhook()
    settings(email_to="a@example.com, Bea <b@example.com>")
    assert [channels.deliver(name, "Größe failed", "2 > 1 in Köln") for name in channels.names()] == [None, None]
    [(recipients, mail)] = mails
    assert recipients == ["a@example.com", "b@example.com"]
    assert (mail["Subject"], mail.get_content().strip()) == ("Größe failed", "2 > 1 in Köln")
    assert posts == [{"subject": "Größe failed", "body": "2 > 1 in Köln", "text": "Größe failed\n2 &gt; 1 in Köln"}]


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_email_goes_only_to_a_trusted_server(security, mail_server, settings, certificate):
    mails = mail_server(security)
    settings(smtp_user="airflow", smtp_password=SECRET)
    assert "certificate is not trusted" in send("untrusted")["email"]
    settings(ca_file=certificate)
    assert not send("trusted")
    assert [mail["Subject"] for _, mail in mails] == ["trusted"]


def test_a_webhook_goes_only_to_a_trusted_server(webhook, settings, certificate):
    posts = webhook(scheme="https")
    assert "certificate is not trusted" in send("untrusted")[channels.WEBHOOK]
    settings(ca_file=certificate)
    assert not send("trusted")
    assert [post["subject"] for post in posts] == ["trusted"]


@pytest.mark.slow
def test_apprise_too_trusts_the_ca_file_and_only_then(webhook, settings, certificate):
    posts = webhook(scheme="https")
    settings(urls=os.environ["ALERT_WEBHOOK_URL"].replace("https", "jsons"), webhook_url="")
    [channel] = channels.names()
    assert channels.deliver(channel, "untrusted", "") == "the server did not take it"
    settings(ca_file=certificate)
    assert channels.deliver(channel, "trusted", "") is None
    assert [post["title"] for post in posts] == ["trusted"]


def test_a_wrong_password_is_reported(mail_server, settings, certificate):
    mails = mail_server("starttls")
    settings(smtp_user="airflow", smtp_password=f"{SECRET}-old", ca_file=certificate)
    assert "535" in send()["email"]
    assert not mails


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        ({"smtp_security": "starttls"}, "STARTTLS extension not supported"),
        ({"smtp_security": "yes"}, "ALERT_SMTP_SECURITY is 'yes'"),
        ({"smtp_port": "smtp"}, "ALERT_SMTP_PORT is 'smtp'"),
        ({"smtp_user": "airflow", "smtp_password": SECRET}, "unencrypted"),
        ({"email_to": ""}, "ALERT_EMAIL_TO is not set"),
        ({"smtp_host": ""}, "ALERT_SMTP_HOST is not set"),
    ],
)
def test_a_mistake_in_one_channel_is_named_and_spares_the_other(mistake, reason, mail_server, webhook, settings):
    mails, posts = mail_server("none"), webhook()
    settings(**mistake)
    assert reason in send()["email"]
    assert (len(mails), len(posts)) == (0, 1)


@pytest.mark.parametrize("status", [302, 404, 429, 500])
def test_a_refused_or_redirected_webhook_is_reported(status, webhook, settings):
    webhook(status)
    settings(urls=os.environ["ALERT_WEBHOOK_URL"].replace("http", "json"))
    assert list(send().values()) == [f"the server answered HTTP {status}"] * 2


@pytest.mark.parametrize("typo", [("http://", ""), ("//", f"//me:{SECRET}@"), (SECRET, f"{SECRET} x")])
def test_a_mistyped_url_is_reported_without_being_quoted(typo, webhook, settings):
    posts = webhook()
    settings(webhook_url=os.environ["ALERT_WEBHOOK_URL"].replace(*typo), urls=f"slakc://{SECRET}")
    problems = send()
    assert "ALERT_WEBHOOK_URL" in problems[channels.WEBHOOK]
    [misspelt] = channels.apprise_urls()
    assert (misspelt[:17], problems[misspelt]) == ("ALERT_URLS slakc ", "Apprise does not understand this URL")
    assert not posts


def test_a_silent_server_is_given_up_on(settings, monkeypatch):
    monkeypatch.setattr(channels, "TIME_LIMIT", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings(webhook_url=f"http://127.0.0.1:{silent.getsockname()[1]}/{SECRET}")
        assert channels.deliver(channels.WEBHOOK, "sales failed", "") == "no answer within 0.5 s"


def teams_text(post):
    [card] = post["attachments"]
    assert (post["type"], card["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    return "\n".join(block.get("text", "") for block in card["content"]["body"])


def google_chat_text(post):
    assert set(post) == {"text"}  # It refuses any field that it does not know.
    return post["text"]


def slack_text(post):
    return "\n".join(f"{part['title']}\n{part['text']}" for part in post["attachments"])


def pagerduty_text(post):
    assert (post["routing_key"], post["event_action"], post["payload"]["severity"]) == ("key1", "trigger", "critical")
    return post["payload"]["summary"]


WORKFLOW = "workflows/3f1c/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=a-B_1"
SERVICES = {
    "teams": ("webhook_url", f"https://prod-1.westeurope.logic.azure.com:443/{WORKFLOW}", teams_text),
    "teams-new-address": (
        "webhook_url",
        f"https://default1.2b.environment.api.powerplatform.com:443/powerautomate/automations/direct/{WORKFLOW}",
        teams_text,
    ),
    "google-chat": ("webhook_url", "https://chat.googleapis.com/v1/spaces/A1/messages?key=k&token=t", google_chat_text),
    "discord": ("webhook_url", f"https://discord.com/api/webhooks/{'1' * 18}/{'t' * 64}", lambda post: post["content"]),
    "slack": ("urls", "https://hooks.slack.com/services/T1/B2/c3", slack_text),
    "pagerduty": ("urls", "pagerduty://key1@key2", pagerduty_text),
}


@pytest.mark.parametrize("service", SERVICES)
def test_a4_each_service_gets_the_json_that_it_documents(service, chat, settings):
    setting, url, text_of = SERVICES[service]
    asked, posts = chat()
    settings(**{setting: url})
    assert not send("sales failed", "the details")
    [post], [address] = posts, asked
    assert re.search(r"(?s)sales failed.*the details", text_of(post))
    if url.startswith("https"):
        assert (urlsplit(address).hostname, urlsplit(address).path) == (urlsplit(url).hostname, urlsplit(url).path)


@pytest.mark.parametrize(("service", "limit"), [("discord", 2000), ("google-chat", 4000), ("pagerduty", 1024)])
def test_a4_a_long_alert_is_cut_to_what_the_service_takes(service, limit, chat, settings):
    setting, url, text_of = SERVICES[service]
    _, posts = chat()
    settings(**{setting: url})
    assert not send("sales failed " * 19, "Task: wait_for_sales <a> @b\n" * 350)
    [post] = posts
    assert "sales failed" in text_of(post) and limit / 2 < len(text_of(post)) <= limit


def test_a4_pagerdutys_address_as_the_webhook_is_refused_with_the_remedy(chat, settings):
    asked, _ = chat()
    settings(webhook_url="https://events.pagerduty.com/v2/enqueue")
    assert "pagerduty://" in send()[channels.WEBHOOK]
    assert not asked


MENTIONS = "@channel @everyone <!here> <@U123> <users/all> <at>Ann</at> [pay here](https://example.com)"


def mentions_in(text):
    return re.findall(r"@\w+|<[!@#/\w]|&lt;[!@\w]|\]\(", text)


@pytest.mark.parametrize("service", SERVICES)
def test_a5_no_text_mentions_anyone(service, chat, settings):
    setting, url, text_of = SERVICES[service]
    _, posts = chat()
    settings(**{setting: url})
    assert not send(MENTIONS, MENTIONS)
    assert "everyone" in text_of(posts[0])
    assert mentions_in(MENTIONS) and not mentions_in(text_of(posts[0]))
    assert "mention" not in json.dumps(posts[0])


def test_a5_nor_in_a_plain_webhook(webhook):
    posts = webhook()
    send(MENTIONS, MENTIONS)
    assert not mentions_in(" ".join(posts[0].values()))
