"""Copies a DAG's notebooks from the repository to the workspace."""

import base64
from pathlib import Path, PurePosixPath
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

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
        hook.require_consent(self.dag)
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
