"""Deliver an alert to the log and to every channel that is set."""

import logging
import os
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

# Short, because the DAG processor kills a process whose callbacks together take 50 s.
TIME_LIMIT_SECONDS = 10.0

Channel = Callable[[str, str, float], None]


def send(subject: str, body: str) -> None:
    """Log the alert, then deliver it. Never raises, and returns within the time limit."""
    subject = " ".join(_printable(subject).split())
    body = _printable(body)
    # First, so that the alert is on record whatever becomes of the delivery.
    log.error("ALERT: %s\n%s", subject, body)

    # Threads, because a socket's timeout bounds neither a name look-up nor a server that drips.
    attempts = [
        threading.Thread(target=_attempt, args=(name, channel, subject, body), name=name, daemon=True)
        for name, channel in _channels().items()
    ]
    give_up_at = time.monotonic() + TIME_LIMIT_SECONDS
    for attempt in attempts:
        attempt.start()
    for attempt in attempts:
        attempt.join(max(0.0, give_up_at - time.monotonic()))
        if attempt.is_alive():
            _report(attempt.name, subject, f"no answer within {TIME_LIMIT_SECONDS:g} s")


def _channels() -> dict[str, Channel]:
    # Imported late: every task imports this package, and almost none sends anything.
    from stackkit.alerts.channels import post_to_webhook, send_email

    channels: dict[str, Channel] = {}
    if os.environ.get("ALERT_SMTP_HOST") or os.environ.get("ALERT_EMAIL_TO"):
        channels["email"] = send_email
    if os.environ.get("ALERT_WEBHOOK_URL"):
        channels["webhook"] = post_to_webhook
    return channels


def _attempt(name: str, channel: Channel, subject: str, body: str) -> None:
    from stackkit.alerts.channels import explain

    try:
        channel(subject, body, TIME_LIMIT_SECONDS)
    except Exception as error:
        _report(name, subject, explain(error))


def _report(channel: str, subject: str, reason: str) -> None:
    log.error(
        "The alert %r was not delivered by %s: %s. Check the ALERT_* settings in .env.",
        subject,
        channel,
        reason,
    )


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() or char in "\n\t" else " " for char in text)
