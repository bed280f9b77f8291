"""The channels that the ALERT_* settings describe, and one try at one of them."""

import json
import logging
import re
import subprocess
import sys
from hashlib import sha256

from stackkit import settings

log = logging.getLogger(__name__)

TIME_LIMIT = 60
EMAIL, WEBHOOK = "email", "ALERT_WEBHOOK_URL"


def apprise_urls() -> dict[str, str]:
    """By a name that holds no secret, and that stays when other URLs come and go."""
    urls = (settings.get("ALERT_URLS") or "").split()
    return {f"ALERT_URLS {_scheme(url)}{sha256(url.encode()).hexdigest()[:6]}": url for url in urls}


def _scheme(url: str) -> str:
    return f"{found[1]} " if (found := re.match(r"([a-z0-9]+)://", url)) else ""


def names() -> list[str]:
    """A channel with a mistake in its settings counts, so that its alerts wait until that is put right."""
    email = _is_set("ALERT_SMTP_HOST") or _is_set("ALERT_EMAIL_TO")
    return [*[EMAIL] * email, *[WEBHOOK] * _is_set(WEBHOOK), *apprise_urls()]


def deliver(channel: str, subject: str, body: str) -> str | None:
    """Return what went wrong, if anything did.

    In a process of its own, because a socket's timeout bounds neither a name look-up nor a server that drips.
    """
    command = [sys.executable, "-m", "stackops.alerts.transports"]
    message = json.dumps([channel, subject, body])
    try:
        done = subprocess.run(command, input=message, capture_output=True, text=True, timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        return f"no answer within {TIME_LIMIT:g} s"
    said = done.stdout.strip()
    if done.returncode:
        return said or f"the delivery ended with {done.returncode}"
    if said:
        log.warning("Of the alert %r, %s.", subject, said)
    return None


def _is_set(name: str) -> bool:
    try:
        return settings.get(name) is not None
    except settings.SettingError:
        return True
