"""Files in the connection's volume: how data travels to a workspace and back."""

import re
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow.providers.databricks.exceptions import DatabricksApiError
from airflow.sdk import get_current_context
from tenacity import Retrying

from stackkit.databricks.consent import require_consent
from stackkit.databricks.hook import DEFAULT_CONNECTION, WorkspaceHook


class Volume:
    """For use inside a task. Paths are whole, `/Volumes/...`, as notebooks use them."""

    def __init__(self, conn_id: str = DEFAULT_CONNECTION) -> None:
        context = get_current_context()
        self.hook = WorkspaceHook(conn_id)
        require_consent(context["dag"], self.hook)
        self.dag_folder = f"{self.hook.setting('volume').rstrip('/')}/{context['dag'].dag_id}"
        # Spark reads colons, brackets and stars in a path as syntax.
        self.run_folder = f"{self.dag_folder}/{re.sub(r'[^A-Za-z0-9_-]', '-', context['run_id'])}"
        self._patiently = Retrying(**self.hook.retry_args)

    def upload(self, file: Path, path: str) -> None:
        def put() -> None:
            with file.open("rb") as content:
                self.hook.send("PUT", f"2.0/fs/files{quote(path)}", data=content, params={"overwrite": "true"})

        self._patiently(put)

    def download(self, path: str, file: Path) -> None:
        def get() -> None:
            with (
                self.hook.send("GET", f"2.0/fs/files{quote(path)}", stream=True) as reply,
                file.open("wb") as out,
            ):
                out.writelines(reply.iter_content(1 << 20))

        self._patiently(get)

    def files(self, folder: str) -> list[str]:
        """The paths of the files directly in a folder."""
        return sorted(entry["path"] for entry in self._entries(folder) if not entry.get("is_directory"))

    def remove(self, folder: str) -> None:
        """Delete a folder with all that is in it."""
        for entry in list(self._entries(folder)):
            if entry.get("is_directory"):
                self.remove(entry["path"])
            else:
                self._request("DELETE", "files", entry["path"])
        self._request("DELETE", "directories", folder)

    def remove_old_runs(self, age: timedelta, limit: int = 10) -> None:
        """Delete up to `limit` of this DAG's run folders whose own files are all older than `age`."""
        cutoff = (time.time() - age.total_seconds()) * 1000
        for run in list(self._entries(self.dag_folder)):
            if limit == 0:
                return
            if run.get("is_directory"):
                written = [e["last_modified"] for e in self._entries(run["path"]) if not e.get("is_directory")]
                if written and max(written) < cutoff:
                    self.remove(run["path"])
                    limit -= 1

    def _entries(self, folder: str) -> Iterator[dict[str, Any]]:
        token = None
        while reply := self._request("GET", "directories", folder, page_token=token):
            page = reply.json()
            yield from page.get("contents", [])
            if not (token := page.get("next_page_token")):
                return

    def _request(self, method: str, kind: str, path: str, **query: Any) -> Any:
        """None if the path does not exist: another run may have removed it first."""
        try:
            return self._patiently(self.hook.send, method, f"2.0/fs/{kind}{quote(path.rstrip('/'))}", params=query)
        except DatabricksApiError as error:
            if error.http_status_code != 404:
                raise
            return None
