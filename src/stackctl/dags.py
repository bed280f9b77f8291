"""A DAG in the REST API."""

from typing import Any
from urllib.parse import quote

from stackctl.api import Api, ApiError


def dag_path(dag_id: str) -> str:
    return f"/dags/{quote(dag_id, safe='')}"


def find_dag(api: Api, dag_id: str) -> dict[str, Any] | None:
    try:
        return api.get(dag_path(dag_id))
    except ApiError as error:
        if error.status != 404:
            raise
        return None


def is_parsed(api: Api, dag_id: str) -> bool:
    dag = find_dag(api, dag_id)
    return dag is not None and not dag["is_stale"]
