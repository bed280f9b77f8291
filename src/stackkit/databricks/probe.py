"""Tests a Databricks connection: `python -m stackkit.databricks.probe [conn_id]`. Starts nothing."""

import logging
import sys
from urllib.parse import quote

import requests
from airflow.providers.databricks.exceptions import DatabricksApiError
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException

from stackkit.airflow_compat import databricks_provider
from stackkit.databricks.hook import DEFAULT_CONNECTION, WorkspaceHook


def problem_with(conn_id: str) -> str | None:
    """One sentence with the cause and the fix, or None if the connection works."""
    hook = WorkspaceHook(conn_id, patience=0)
    hook.timeout_seconds = 10
    try:
        if not hook.host:
            return f"Connection {conn_id} has no host: set it to the workspace's address."
        return _problem_with_workspace(hook)
    except AirflowNotFoundException:
        return f"There is no connection {conn_id}: run `scripts/stack up`, or add it under Admin > Connections."
    except DatabricksApiError as error:
        if error.http_status_code in (401, 403):
            return f"{hook.address} refuses the credentials of {conn_id}: give the connection a valid token."
        return (
            f"{hook.address} answers with HTTP {error.http_status_code}: check that {conn_id} holds "
            "the workspace's address, and if so try again later."
        )
    except requests.JSONDecodeError:
        return f"{hook.address} does not answer as Databricks does: correct the host of {conn_id}."
    except requests.exceptions.SSLError:
        return f"TLS to {hook.address} failed: check the schema and port of {conn_id}, and any proxy."
    except requests.RequestException:
        fix = "start it with `scripts/stack up`" if hook.is_standin else f"check the host of {conn_id} and the network"
        return f"{hook.address} cannot be reached: {fix}."
    except (AirflowException, ValueError):  # Their text may quote a secret.
        return f"Connection {conn_id} cannot sign in: correct its token, or its OAuth client id and secret."


def _problem_with_workspace(hook: WorkspaceHook) -> str | None:
    conn_id = hook.databricks_conn_id
    if hook.databricks_conn.schema == "http" and not hook.is_standin:
        return f"{conn_id} would send its token to {hook.host} unencrypted: empty its schema and port."
    needed = ["volume"] if hook.serverless else ["volume", "node_type", "runtime"]
    runtimes = {version["key"] for version in hook.call("GET", "2.1/clusters/spark-versions").get("versions", [])}
    if missing := [name for name in needed if not hook.extras.get(name)]:
        return f"Connection {conn_id} has no {' or '.join(missing)}: add that to its extras."
    if not hook.serverless and hook.setting("runtime") not in runtimes:
        return (
            f"{hook.address} has no runtime {hook.setting('runtime')}: set the runtime of {conn_id} "
            f"to one that it has, such as {max(runtimes, default='the newest')}."
        )
    volume = "/".join(hook.setting("volume").split("/")[:5])
    try:
        hook.send("GET", f"2.0/fs/directories{quote(volume)}", params={"page_size": 1})
    except DatabricksApiError:
        return f"The volume {volume} cannot be read with {conn_id}: create it, or grant access to it."
    return None


def main(arguments: list[str]) -> int:
    logging.disable(logging.CRITICAL)
    databricks_provider.read_connections_from_the_database()
    conn_id = arguments[0] if arguments else DEFAULT_CONNECTION
    problem = problem_with(conn_id)
    print(problem or f"Connection {conn_id} works.")
    return 1 if problem else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
