"""Hands an alert to the keeper: as a file, or from another machine through the API server."""

import logging
import os
import sys
import time
from datetime import timedelta
from urllib.parse import urljoin

from stackkit.alerts import spool

log = logging.getLogger(__name__)

RETRY_SECONDS = (1, 5, 15, 30, 60, 60)  # As long as the API server may take to restart.


def send(
    subject: str, body: str, *, key: str | None = None, dag_id: str | None = None, after: timedelta = timedelta()
) -> None:
    """Have the keeper deliver a message to every channel. Never raises, and does nothing in a test twin.

    With a `key`, the alert stays open until `resolve(key)`, and sending it again meanwhile makes no second message.
    It then goes out only if it is still open `after` that long. `dag_id` limits who sees it in the UI.
    """
    key, dag_id = (None if name is None else str(name) for name in (key, dag_id))
    note = spool.Note(key, str(subject), str(body), dag_id, after.total_seconds())
    if problem := _hand_over(note):
        log.error("ALERT: %s\n%s\nThis alert is not delivered: %s", subject, body, problem)


def resolve(key: str) -> None:
    """Close the alert that was sent with this key, if one is open."""
    if problem := _hand_over(spool.Note(str(key), resolved=True)):
        log.debug("The alert %r was not resolved: %s", key, problem)


def _hand_over(note: spool.Note) -> str | None:
    """Return what went wrong, if anything did."""
    try:
        if _in_twin():
            return "a test twin alerts nobody."
        if spool.FOLDER.is_dir():
            spool.write(note)
        elif on_stack():
            _post(note)
        else:
            return "that needs the stack's keeper, and this does not run on the stack."
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _with_airflow() -> bool:
    return "airflow" in sys.modules or "AIRFLOW_CONFIG" in os.environ


def _in_twin() -> bool:
    if not _with_airflow():
        return False
    from stackkit.twins.scope import current_scope

    return current_scope() is not None


def on_stack() -> bool:
    if not _with_airflow():
        return False
    from airflow.sdk import conf

    return bool(conf.get("stackkit", "link_token", fallback=""))


def _post(note: spool.Note) -> None:
    import httpx
    from airflow.sdk import conf

    url = urljoin(conf.get_mandatory_value("core", "execution_api_server_url").rstrip("/"), "stackkit/alerts")
    headers = {
        "Authorization": f"Bearer {conf.get_mandatory_value('stackkit', 'link_token')}",
        "Content-Type": "application/json",
    }
    for pause in (*RETRY_SECONDS, None):
        try:
            httpx.post(url, content=note.to_json(), headers=headers, timeout=30).raise_for_status()
            return
        except httpx.HTTPError as error:
            if pause is None or (isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error):
                raise
            time.sleep(pause)
