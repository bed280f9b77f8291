"""The private names of the Databricks provider that stackkit.databricks relies on."""

import os
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

import requests
from airflow.providers.databricks.exceptions import DatabricksApiError
from airflow.providers.databricks.hooks.databricks import DatabricksHook
from airflow.providers.databricks.operators.databricks import (
    _TRIGGER_RULE_TO_DATABRICKS_RUN_IF,
)
from airflow.sdk import Context
from airflow.sdk.definitions.param import DagParam as DagParam

RUN_IF = _TRIGGER_RULE_TO_DATABRICKS_RUN_IF


class OpenHook(DatabricksHook):
    """The provider's hook, opened to the endpoints it has no method for."""

    @property
    def address(self) -> str:
        return self._endpoint_url("").rstrip("/")

    def is_transient(self, error: BaseException) -> bool:
        return self._retryable_error(error)

    def call(self, method: str, endpoint: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        return self._do_api_call((method, endpoint), body)

    async def _a_do_api_call(self, endpoint_info: tuple[str, str], json: dict[str, Any] | None = None) -> Any:
        """The provider puts a GET's parameters into its body, which a proxy may drop."""
        method, endpoint = endpoint_info
        if method == "GET" and json:
            return await super()._a_do_api_call((method, f"{endpoint}?{urlencode(json)}"))
        return await super()._a_do_api_call(endpoint_info, json)

    def _get_oidc_token_service_url(self) -> str:
        return f"{self.address}/oidc/v1/token"  # The provider's leaves out the port.

    def send(self, method: str, endpoint: str, **options: Any) -> requests.Response:
        """One request with any method and body, signed as the provider signs its own."""
        response = requests.request(
            method,
            self._endpoint_url(f"api/{endpoint}"),
            headers={
                **self.user_agent_header,
                **self._get_aad_headers(),
                "Authorization": f"Bearer {self._get_token(raise_error=True)}",
                "Content-Type": "application/octet-stream",
            },
            timeout=self.timeout_seconds,
            **self._get_requests_kwargs(),
            **options,
        )
        if not response.ok:
            error = requests.HTTPError(f"{response.status_code}: {response.text}", response=response)
            if self.is_transient(error):
                raise error
            raise DatabricksApiError(f"{method} {endpoint}: {error}", http_status_code=response.status_code)
        return response


class SharesItsHook:
    """Makes the provider's own methods use the operator's `hook`."""

    hook: Any

    @cached_property
    def _hook(self) -> DatabricksHook:
        return self.hook


def submit_request(operator: Any, context: Context) -> dict[str, Any]:
    return operator._prepare_submit_json(context)


def run_now_request(operator: Any, context: Context) -> dict[str, Any]:
    """Also acts on `cancel_previous_runs`."""
    return operator._prepare_run_now_json(context)


def task_settings(operator: Any) -> dict[str, Any]:
    """What a notebook or task operator runs, without its cluster and dependencies."""
    return {**operator._get_task_base_json(), **operator._retry_settings()}


def read_connections_from_the_database() -> None:
    """Outside a task, hooks look only at the environment unless the process says it is a server."""
    os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "server"
