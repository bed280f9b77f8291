"""Email and webhook, as the ALERT_* settings describe them."""

import html
import json
import os
import smtplib
import ssl
import urllib.error
import urllib.request
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import urlsplit

SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}


class DeliveryError(Exception):
    """A failure in our own words, which hold no secret."""


def send_email(subject: str, body: str, timeout: float) -> None:
    host = _required("ALERT_SMTP_HOST")
    security = (os.environ.get("ALERT_SMTP_SECURITY") or "starttls").lower()
    if security not in SMTP_PORTS:
        raise DeliveryError(f"ALERT_SMTP_SECURITY must be one of {', '.join(SMTP_PORTS)}")
    port = os.environ.get("ALERT_SMTP_PORT") or str(SMTP_PORTS[security])
    if not port.isdecimal():
        raise DeliveryError("ALERT_SMTP_PORT must be a number")
    user = os.environ.get("ALERT_SMTP_USER")
    if user and security == "none":
        raise DeliveryError("with ALERT_SMTP_SECURITY=none the password would travel unencrypted")

    message = EmailMessage()
    message["Subject"] = subject
    message["From"] = os.environ.get("ALERT_EMAIL_FROM") or "airflow@localhost"
    message["To"] = _required("ALERT_EMAIL_TO")
    message["Date"] = formatdate()
    message["Message-ID"] = make_msgid()
    message.set_content(body, cte="quoted-printable")

    server = (
        smtplib.SMTP_SSL(host, int(port), timeout=timeout, context=_verified_tls())
        if security == "tls"
        else smtplib.SMTP(host, int(port), timeout=timeout)
    )
    with server:
        if security == "starttls":
            server.starttls(context=_verified_tls())
        if user:
            server.login(user, _required("ALERT_SMTP_PASSWORD"))
        refused = server.send_message(message)
    if refused:
        raise DeliveryError(f"the server refused {', '.join(refused)}; the other recipients got it")


def post_to_webhook(subject: str, body: str, timeout: float) -> None:
    url = _required("ALERT_WEBHOOK_URL")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or parts.username:
        raise DeliveryError("ALERT_WEBHOOK_URL must start with https:// or http:// and hold no user name")

    # Chat services show `text`, where an error's "<!channel>" or "<url|label>" would be markup.
    payload = {"text": html.escape(f"{subject}\n{body}", quote=False), "subject": subject, "body": body}
    request = urllib.request.Request(
        url,
        data=json.dumps(payload).encode(),
        headers={"Content-Type": "application/json", "User-Agent": "airflow-alerts"},
    )
    opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=_verified_tls()))
    opener.open(request, timeout=timeout).close()


def explain(error: BaseException) -> str:
    """Say why a delivery failed. Many libraries' messages quote the URL or the login, so few are used."""
    match error:
        case DeliveryError():
            return str(error)
        case urllib.error.HTTPError():
            error.close()
            return f"the server answered HTTP {error.code}"
        case urllib.error.URLError(reason=BaseException() as cause):
            return explain(cause)
        case ssl.SSLCertVerificationError():
            return "the server's certificate is not trusted for its name (see ALERT_CA_FILE)"
        case smtplib.SMTPResponseException():
            return f"the server answered {error.smtp_code} ({type(error).__name__})"
        case smtplib.SMTPNotSupportedError():
            return str(error).rstrip(".")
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
    if authority := os.environ.get("ALERT_CA_FILE"):
        try:
            context.load_verify_locations(authority)
        except OSError:
            raise DeliveryError(f"ALERT_CA_FILE ({authority}) is not a readable PEM certificate") from None
    return context


def _required(setting: str) -> str:
    value = os.environ.get(setting)
    if not value:
        raise DeliveryError(f"{setting} is not set")
    return value
