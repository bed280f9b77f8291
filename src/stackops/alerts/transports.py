"""Sends one message to one channel. As a program, it reads the message as JSON and prints what went wrong."""

import html
import json
import os
import re
import smtplib
import ssl
import sys
import tempfile
import urllib.error
import urllib.request
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from stackkit import settings
from stackops.alerts import channels

TIMEOUT = 20
SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}
# Webhooks that want JSON of their own: Discord, Google Chat and Teams. Slack's takes ours.
OWN_FORMAT = re.compile(
    r"(^|\.)(discord(app)?\.com|chat\.googleapis\.com|logic\.azure\.[a-z]+|(power|apps)platform(\.[a-z0-9-]+)+)$"
)
BREAK = "\N{ZERO WIDTH SPACE}"


class DeliveryError(Exception):
    """A failure in our own words, which hold no secret."""


def without_mentions(text: str) -> str:
    """Looks the same, but `@here`, `<!channel>`, `<users/all>`, `<at>` and `[words](link)` are only text."""
    return re.sub(r"[@<]|\](?=\()", rf"\g<0>{BREAK}", text)


def send(channel: str, subject: str, body: str) -> None:
    if channel == channels.EMAIL:
        _send_email(subject, body)
    elif channel != channels.WEBHOOK:
        _send_by_apprise(channels.apprise_urls()[channel], subject, body)
    elif OWN_FORMAT.search(host := urlsplit(url := _required(channels.WEBHOOK)).hostname or ""):
        _send_by_apprise(url, subject, body)
    elif host.endswith(".pagerduty.com") and urlsplit(url).path == "/v2/enqueue":
        raise DeliveryError("PagerDuty needs its key: use ALERT_URLS=pagerduty://INTEGRATION_KEY@API_KEY instead")
    else:
        _post_to_webhook(url, subject, body)


def _send_by_apprise(url: str, subject: str, body: str) -> None:
    import apprise

    # A redirect would be followed with an empty GET, and that called a delivery.
    asset = apprise.AppriseAsset(app_id="Airflow", http_redirects=False, async_mode=False)
    service = apprise.Apprise(asset=asset)
    if not service.add(url):
        raise DeliveryError("Apprise does not understand this URL")
    for server in service:
        if server.overflow_mode == apprise.OverflowMode.UPSTREAM:  # The service would refuse it at every try.
            server.overflow_mode = apprise.OverflowMode.TRUNCATE
    with tempfile.NamedTemporaryFile() as trusted:
        if settings.get("ALERT_CA_FILE"):
            _trust_in_every_library(trusted)
        result = service.notify(
            without_mentions(body) or "-",
            without_mentions(subject),
            notify_type=apprise.NotifyType.FAILURE,
            body_format=apprise.NotifyFormat.TEXT,
        )
    if not result:
        said = " ".join(entry.message for entry in result.logs())  # It can quote the URL's parts.
        status = re.search(r"error=(\d{3})\b", said)
        raise DeliveryError(f"the server answered HTTP {status[1]}" if status else "the server did not take it")


def _trust_in_every_library(bundle: Any) -> None:
    import certifi

    _verified_tls()  # Names the setting if the file is no certificate.
    for path in (os.environ.get("SSL_CERT_FILE") or certifi.where(), settings.get("ALERT_CA_FILE")):
        bundle.write(Path(path).read_bytes() + b"\n")
    bundle.flush()
    os.environ["REQUESTS_CA_BUNDLE"] = os.environ["SSL_CERT_FILE"] = bundle.name


def _send_email(subject: str, body: str) -> None:
    host, security = _required("ALERT_SMTP_HOST"), settings.get("ALERT_SMTP_SECURITY")
    port, user = settings.get("ALERT_SMTP_PORT") or SMTP_PORTS[security], settings.get("ALERT_SMTP_USER")
    if user and security == "none":
        raise DeliveryError("with ALERT_SMTP_SECURITY=none the password would travel unencrypted")

    message = EmailMessage()
    message["Subject"] = subject
    message["From"] = settings.get("ALERT_EMAIL_FROM")
    message["To"] = _required("ALERT_EMAIL_TO")
    message["Date"] = formatdate()
    message["Message-ID"] = make_msgid()
    message.set_content(body, cte="quoted-printable")

    server = (
        smtplib.SMTP_SSL(host, port, timeout=TIMEOUT, context=_verified_tls())
        if security == "tls"
        else smtplib.SMTP(host, port, timeout=TIMEOUT)
    )
    with server:
        if security == "starttls":
            server.starttls(context=_verified_tls())
        if user:
            server.login(user, _required("ALERT_SMTP_PASSWORD"))
        refused = server.send_message(message)
    if refused:  # Not a failure: another try would send the others a copy each minute.
        print(f"the server refused {', '.join(refused)}; the other recipients got it")


def _post_to_webhook(url: str, subject: str, body: str) -> None:
    if urlsplit(url).username:
        raise DeliveryError("ALERT_WEBHOOK_URL must hold no user name")
    subject, body = without_mentions(subject), without_mentions(body)
    payload = {"text": html.escape(f"{subject}\n{body}", quote=False), "subject": subject, "body": body}
    request = urllib.request.Request(
        url,
        data=json.dumps(payload).encode(),
        headers={"Content-Type": "application/json", "User-Agent": "airflow-alerts"},
    )
    _open(request, _NoRedirects())


def call_heartbeat(url: str) -> None:
    _open(urllib.request.Request(url, headers={"User-Agent": "airflow-alerts"}))


def _open(request: urllib.request.Request, *handlers: urllib.request.BaseHandler) -> None:
    opener = urllib.request.build_opener(*handlers, urllib.request.HTTPSHandler(context=_verified_tls()))
    opener.open(request, timeout=TIMEOUT).close()


def explain(error: BaseException) -> str:
    """Say why a delivery failed. Many libraries' messages quote the URL or the login, so few are used."""
    match error:
        case DeliveryError() | settings.SettingError() | smtplib.SMTPNotSupportedError():
            return str(error).rstrip(".")
        case urllib.error.HTTPError():
            error.close()
            return f"the server answered HTTP {error.code}"
        case urllib.error.URLError(reason=BaseException() as cause):
            return explain(cause)
        case ssl.SSLCertVerificationError():
            return "the server's certificate is not trusted for its name (see ALERT_CA_FILE)"
        case smtplib.SMTPResponseException():
            return f"the server answered {error.smtp_code} ({type(error).__name__})"
        case OSError(strerror=str() as reason):
            return reason
        case _:
            return type(error).__name__


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow a redirect with an empty GET, and call that a delivery."""

    def redirect_request(self, *args: object, **kwargs: object) -> None:
        return None


def _verified_tls() -> ssl.SSLContext:
    context = ssl.create_default_context()
    if authority := settings.get("ALERT_CA_FILE"):
        try:
            context.load_verify_locations(authority)
        except OSError:
            raise DeliveryError(f"ALERT_CA_FILE ({authority}) is not a readable PEM certificate") from None
    return context


def _required(setting: str) -> str:
    if not (value := settings.get(setting)):
        raise DeliveryError(f"{setting} is not set")
    return value


if __name__ == "__main__":
    try:
        send(*json.load(sys.stdin))
    except Exception as error:
        print(explain(error))
        sys.exit(1)
