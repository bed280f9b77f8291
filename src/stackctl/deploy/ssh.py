"""Running `stack` on another machine. Keys, host keys and jump hosts are ssh's own business."""

import io
import json
import os
import shlex
import shutil
import subprocess
import tarfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from stackctl.errors import Problem
from stackkit.settings import SettingError

ORDER = ".deploy-order.json"
LOST = 255  # How ssh says that the fault is the connection's.

RUN = """
[ -e "$1/.deploy/state.json" ] || { echo "Nothing has been deployed to $1 on this server." >&2; exit 1; }
umask 022
cd "$1" && shift && STACK_ON_TARGET=1 exec python3 scripts/stack "$@"
"""
# A commit is installed by its own release. The order comes last in the archive, so it shows that all has arrived.
SEND = f"""
umask 022
mkdir -p "$1/.deploy" && cd "$1/.deploy" && upload=$(mktemp -d upload.XXXXXX) || exit 1
tar -xmf - --no-same-owner -C "$upload" && [ -e "$upload/{ORDER}" ] &&
    STACK_ON_TARGET=1 python3 "$upload/scripts/stack" deploy "$2"
code=$?
rm -rf "$upload"
exit $code
"""


def on_target() -> bool:
    """Whether this is the other end of `run` or `send`."""
    return "STACK_ON_TARGET" in os.environ


def run(host: str, folder: str, arguments: list[str]) -> int:
    return _ssh(host, RUN, [folder, *arguments], b"")


def send(host: str, folder: str, target: str, archive: bytes, order: dict[str, Any]) -> int:
    packed, text = io.BytesIO(archive), json.dumps(order).encode()
    with tarfile.open(fileobj=packed, mode="a") as tar:
        entry = tarfile.TarInfo(ORDER)
        entry.size, entry.mode = len(text), 0o600
        tar.addfile(entry, io.BytesIO(text))
    return _ssh(host, SEND, [folder, target], packed.getvalue())


def _ssh(host: str, script: str, arguments: list[str], given: bytes) -> int:
    if not shutil.which("ssh"):
        raise Problem("Reaching a target needs ssh, which is not installed.")
    command = shlex.join(["sh", "-c", script, "sh", *arguments])
    return subprocess.run(["ssh", "-T", "-o", "ServerAliveInterval=15", "--", host, command], input=given).returncode


def outlasting(work: Callable[[], None], log: Path, lock: int) -> int:
    """Do the work in a process that the end of the connection cannot reach, and pass on what it prints.

    `lock` stays with that process.
    """
    with log.open("wb") as written, log.open("rb") as read:
        if not (child := os.fork()):
            os.setsid()
            for stream in (1, 2):
                os.dup2(written.fileno(), stream)
            os._exit(_outcome(work))
        os.close(lock)
        while True:
            ended, status = os.waitpid(child, os.WNOHANG)
            with suppress(OSError):  # The connection is gone. The work still needs the upload, which goes when we do.
                os.write(1, read.read())
            if ended:
                return 1 if status else 0
            time.sleep(0.05)


def _outcome(work: Callable[[], None]) -> int:
    try:
        work()
    except (Problem, SettingError) as problem:
        print(problem)
    except BaseException:
        traceback.print_exc()
    else:
        return 0
    return 1
