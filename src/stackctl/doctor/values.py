"""What a setting's value must look like. The services check again; this finds it before a start."""

import json
import re
from collections.abc import Callable
from datetime import date, time
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

Test = Callable[[str], object]
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


def _like(pattern: str) -> Test:
    return re.compile(pattern).fullmatch


def _closed_days(value: str) -> bool:
    return all(
        (len(word) >= 3 and any(day.startswith(word.lower()) for day in WEEKDAYS)) or date.fromisoformat(word)
        for word in value.replace(",", " ").split()
    )


# The first pattern that a name matches decides.
RULES: list[tuple[str, Test, str]] = [
    (r".*_PORT", lambda value: value.isdecimal() and 0 < int(value) < 65536, "a port from 1 to 65535"),
    (r".*_STANDIN", _like("[01]"), "0 or 1"),
    (r"SAMPLE_DATA|LOAD_TWINS", _like("(?i)true|false"), "true or false"),
    (r"DATABRICKS_ALLOW_PAID_CLUSTERS", _like("(?i)true|false|yes|no|1|0"), "true or false"),
    (r"WORKER_SLOTS|DATABRICKS_MAX_NOTEBOOKS", _like(r"[1-9]\d*"), "a whole number above 0"),
    (
        r"AIRFLOW_UID|BACKUP_KEEP|INTAKE_(RETRIES|WATCH_INTERVAL)|.*_(BYTES|RETENTION_DAYS)",
        _like(r"\d+"),
        "a whole number",
    ),
    (r"INTAKE_.*|.*_SECONDS", lambda value: 0 <= float(value) < float("inf"), "a number of seconds"),
    (r"WORKER_STOP_TIMEOUT", _like(r"(\d+(\.\d+)?(h|ms|m|s))+"), "a duration such as 90s or 1h30m"),
    (r"WORKER_QUEUES", _like(r"[^\s,]+(,[^\s,]+)*"), "names with commas and no spaces between them"),
    (r"STACK_TIMEZONE", ZoneInfo, "a time zone such as Europe/London"),
    (r"BACKUP_AT", time.fromisoformat, "a time of day such as 03:00"),
    (r"SALES_CLOSED_DAYS", _closed_days, "weekdays and dates such as Sat,2026-12-25"),
    (r"ALERT_SMTP_SECURITY", _like("(?i)starttls|tls|none"), "starttls, tls or none"),
    (r"AIRFLOW_URL|ALERT_WEBHOOK_URL", _like(r"https?://\S+"), "an address that begins with http(s)://"),
    (
        r"(METADATA|WAREHOUSE)_URL",
        _like(r"postgresql://\S+"),
        "postgresql://user:password@host:5432/database",
    ),
    (r"REDIS_URL", _like(r"rediss?://\S+"), "redis://:password@host:6379/0"),
    (r"FERNET_KEY", _like(r"[\w+/-]{43}="), "32 bytes in URL-safe base64"),
    (r"SFTP_HOST_KEY", _like(r"(ssh|ecdsa)-\S+ \S+.*"), "a public key such as 'ssh-ed25519 AAAA...'"),
    (r"DATABRICKS_EXTRAS", lambda value: isinstance(json.loads(value), dict), "a JSON object"),
]


def expected(name: str, value: str) -> str | None:
    """What the value should be, or None if it is that."""
    for names, test, description in RULES:
        if re.fullmatch(names, name):
            try:
                return None if test(value) else description
            except (ValueError, OSError, ZoneInfoNotFoundError):
                return description
    return None
