"""Asks the API server how links stand. Workers and triggers cannot see that for themselves."""

import ssl
from typing import Any
from urllib.parse import urljoin

import httpx
from airflow.sdk import conf

from stackkit.links.link import Verdict

Question = dict[str, Any]  # dag_id, run_id, task_id, link, and the message last seen
Answer = dict[str, str]  # verdict, message


def url() -> str:
    execution_api = conf.get_mandatory_value("core", "execution_api_server_url")
    return urljoin(execution_api.rstrip("/"), "stackkit/links/look")


def options() -> dict[str, Any]:
    return {
        "headers": {"Authorization": f"Bearer {conf.get_mandatory_value('stackkit', 'link_token')}"},
        "timeout": 60,
        # Reading the system's certificates costs more than the request, so plain HTTP gets an empty context.
        "verify": ssl.create_default_context()
        if url().startswith("https")
        else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    }


def unanswered(error: httpx.HTTPError) -> Answer:
    """An API server that is away is waited for, like the upstream itself."""
    if isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error:
        message = f"The API server refused to look at this link ({error.response.status_code})."
        return {"verdict": Verdict.BROKEN, "message": f"{message} Restart the stack: its settings differ."}
    return {"verdict": Verdict.WAITING, "message": "Waiting for the API server, which does not answer."}


def look(question: Question) -> Answer:
    try:
        return httpx.post(url(), json=[question], **options()).raise_for_status().json()[0]
    except httpx.HTTPError as error:
        return unanswered(error)
