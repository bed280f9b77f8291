"""Copies a DAG's notebooks from the repository to the workspace."""

import base64
from pathlib import Path, PurePosixPath
from typing import Any

from airflow.providers.databricks.exceptions import DatabricksApiError
from airflow.sdk import DAG, BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from stackkit.databricks.consent import require_consent
from stackkit.databricks.hook import DEFAULT_CONNECTION, WorkspaceHook

LANGUAGES = {".py": "PYTHON", ".sql": "SQL", ".scala": "SCALA", ".r": "R"}


class DeployNotebooksOperator(BaseOperator):
    """Deploys `folder`/a/b.py as the notebook that this DAG's tasks call `a/b`."""

    def __init__(self, *, folder: Path | str, databricks_conn_id: str = DEFAULT_CONNECTION, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.folder = str(folder)
        self.databricks_conn_id = databricks_conn_id

    def execute(self, context: Context) -> None:
        hook = WorkspaceHook(self.databricks_conn_id)
        require_consent(self.dag, hook)
        self.deploy(hook)

    def deploy(self, hook: WorkspaceHook) -> None:
        files = sorted(file for file in Path(self.folder).rglob("*") if file.suffix.lower() in LANGUAGES)
        if not files:
            raise AirflowFailException(f"{self.folder} holds no notebooks ({', '.join(LANGUAGES)}). Check `folder`.")
        for file in files:
            path = PurePosixPath(hook.notebook_folder(self.dag_id), file.relative_to(self.folder).with_suffix(""))
            hook.call("POST", "2.0/workspace/mkdirs", {"path": str(path.parent)})
            notebook = {
                "path": str(path),
                "content": base64.b64encode(file.read_bytes()).decode(),
                "format": "SOURCE",
                "language": LANGUAGES[file.suffix.lower()],
                "overwrite": True,
            }
            hook.call("POST", "2.0/workspace/import", notebook)
            self.log.info("Deployed %s", path)


def deploy_if_missing(paths: set[str], hook: WorkspaceHook, dag: DAG) -> None:
    """The folder can change after a run has deployed: with the identity, the connection or an upgrade."""
    deployers = [task for task in dag.tasks if isinstance(task, DeployNotebooksOperator)]
    if deployers and not all(_exists(path, hook) for path in paths):
        for task in deployers:
            if task.databricks_conn_id == hook.databricks_conn_id:
                task.deploy(hook)


def _exists(path: str, hook: WorkspaceHook) -> bool:
    try:
        hook.call("GET", "2.0/workspace/get-status", {"path": path})
    except DatabricksApiError as error:
        if error.http_status_code != 404:
            raise
        return False
    return True
