"""Executes each notebook in a process of its own, forked from one that has PySpark imported.

Importing costs more than most notebooks do. The importing process ends when it has been
unused for a while, which gives its memory back.
"""

import asyncio
import contextlib
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from databricks_standin import paths
from databricks_standin.config import SCRATCH
from databricks_standin.protocol import ApiError, Json

IDLE_SECONDS = 120
LOG_BYTES = 256 * 1024
REPLY_BYTES = 64 * 1024 * 1024
SOCKET = SCRATCH / "forkserver.sock"


class Execution:
    # Has `logs`, and `result` or `error` and `error_trace` as the notebook left them.
    output: asyncio.Task[Json]
    pid: int | None = None

    def kill(self) -> None:
        """Kill the notebook and what it started. Does nothing until it has a process."""
        if self.pid:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)


class Executor:
    def __init__(self) -> None:
        self._forkserver: asyncio.subprocess.Process | None = None
        self._starting = asyncio.Lock()
        self._busy = 0
        self._idle_timer: asyncio.TimerHandle | None = None

    def start(self, path: str, parameters: dict[str, str], cluster: Json) -> Execution:
        execution = Execution()
        request = {"path": path, "parameters": parameters, "cluster": cluster}
        execution.output = asyncio.create_task(self._execute(execution, request))
        return execution

    async def _execute(self, execution: Execution, request: Json) -> Json:
        self._busy += 1
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            file = paths.notebook(request["path"])
            if not file.is_file():
                return {"error": f"Unable to access the notebook {request['path']}. Import it."}
            await self._start_forkserver()
            with tempfile.TemporaryDirectory(dir=SCRATCH, ignore_cleanup_errors=True) as folder:
                log = Path(folder, ".output")
                log.touch()
                places = {"file": str(file), "folder": folder, "log": str(log)}
                return await _converse(execution, request | places) | {"logs": _tail(log)}
        except (ApiError, OSError, ValueError) as error:
            return {"error": f"Cannot execute the notebook {request['path']}: {error}"}
        finally:
            self._busy -= 1
            if not self._busy:
                self._idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._rest)

    async def _start_forkserver(self) -> None:
        async with self._starting:
            if self._forkserver and self._forkserver.returncode is None:
                return
            SOCKET.unlink(missing_ok=True)
            self._forkserver = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "databricks_standin.forkserver", SOCKET),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
            )
            if not (self._forkserver.stdout and await self._forkserver.stdout.readline()):
                raise OSError("PySpark did not load. See the log of the databricks service.")

    def _rest(self) -> None:
        if self._forkserver and self._forkserver.returncode is None:
            self._forkserver.kill()
        self._forkserver = None


async def _converse(execution: Execution, request: Json) -> Json:
    """One line goes to the forked process. It answers with its pid and, later, the outcome."""
    reader, writer = await asyncio.open_unix_connection(SOCKET, limit=REPLY_BYTES)
    try:
        writer.write(json.dumps(request).encode() + b"\n")
        execution.pid = int(await reader.readline())
        if reply := await reader.readline():
            return dict(json.loads(reply))
        return {"error": "The notebook's process died. It may have run out of memory."}
    finally:
        execution.kill()
        execution.pid = None
        writer.close()


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_BYTES))
        return file.read(LOG_BYTES).decode(errors="replace")
