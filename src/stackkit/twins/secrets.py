"""The secrets backend that gives a twin its test connections."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.sdk import Connection, get_parsing_context
from airflow.sdk.bases.secrets_backend import BaseSecretsBackend
from airflow.sdk.exceptions import AirflowSecretsBackendAccessDenied
from asgiref.sync import sync_to_async

from stackkit.airflow_compat import task_process
from stackkit.twins.scope import current_scope

# What the DAG's file looked up while this process parsed it, before anybody could know of a twin.
read_while_parsing: set[str] = set()


class TwinSecretsBackend(BaseSecretsBackend):
    """As `[workers] secrets_backend` it is asked first, before AIRFLOW_CONN_* and the database."""

    def __init__(self) -> None:
        super().__init__()
        # Workers would use the user's `[secrets] backend` if we had not taken its place.
        self.displaced = task_process.users_secrets_backend()

    def get_connection(self, conn_id: str, team_name: str | None = None) -> Any:
        # Airflow leaves the parsing context set while the task runs, when look-ups are redirected.
        if get_parsing_context().dag_id and current_scope() is None:
            read_while_parsing.add(conn_id)
        if test_id := _redirected(conn_id):
            with _refusing(conn_id, test_id):
                return Connection.get(test_id)
        return self._pass_on(conn_id)

    async def aget_connection(self, conn_id: str) -> Any:
        if test_id := _redirected(conn_id):
            with _refusing(conn_id, test_id):
                return await Connection.async_get(test_id)
        return await sync_to_async(self._pass_on)(conn_id) if self.displaced else None

    def get_variable(self, key: str, team_name: str | None = None) -> str | None:
        return self.displaced.get_variable(key=key) if self.displaced else None

    def _pass_on(self, conn_id: str) -> Any:
        return self.displaced.get_connection(conn_id=conn_id) if self.displaced else None


def _redirected(conn_id: str) -> str | None:
    scope = current_scope()
    if scope and (test_id := scope.connection_for(conn_id)) != conn_id:
        return test_id
    return None


@contextmanager
def _refusing(conn_id: str, test_id: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # After any other exception Airflow asks the next backend, which has production's connection.
        raise AirflowSecretsBackendAccessDenied(
            f"A twin may not use the connection {conn_id!r}, and {test_id!r} was not found. "
            f"Create {test_id!r}. With allow_connections=[{conn_id!r}] in create_test_dag, the twin would "
            "use production's, and could change what is behind it."
        ) from error
