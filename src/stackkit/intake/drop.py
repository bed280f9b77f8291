"""The SFTP server, with a time limit on every exchange and errors that name their cause.

Everything uses the provider's async hook: it can be interrupted wherever the server hangs.
"""

from __future__ import annotations

import asyncio
import hashlib
import stat
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import BinaryIO

import asyncssh
from airflow.providers.sftp.hooks.sftp import SFTPHookAsync
from asyncssh.constants import FILEXFER_TYPE_REGULAR, FILEXFER_TYPE_UNKNOWN

from stackkit.intake import settings

BLOCK = 1 << 20
ABSENT = (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath)

asyncssh.set_log_level("WARNING")  # Otherwise each look adds twenty lines to the log.


class Unreachable(Exception):
    """Trying again may help."""


class Denied(Exception):
    """Trying again will not help."""


@dataclass(frozen=True)
class RemoteFile:
    path: str
    size: int
    modified: int


class Drop:
    def __init__(self, conn_id: str) -> None:
        self.conn_id = conn_id
        self._limit = settings.number("INTAKE_LOOK_TIMEOUT")
        self._stack = AsyncExitStack()
        self._connecting = 0.0

    async def __aenter__(self) -> Drop:
        began = time.monotonic()
        async with self._exchange("the login"):
            self._sftp = await self._stack.enter_async_context(SFTPHookAsync(self.conn_id).get_managed_conn())
        self._connecting = time.monotonic() - began
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(OSError, asyncssh.Error):
            async with asyncio.timeout(1):  # A hung server does not answer a goodbye either.
                await self._stack.aclose()

    async def files(self, paths: Iterable[str]) -> dict[str, RemoteFile]:
        """Those of the paths that are files."""
        paths = list(paths)
        async with self._exchange(paths[0]):
            found = [await self._stat(path) for path in paths]
        return {file.path: file for file in found if file}

    async def listing(self, folders: Iterable[str]) -> dict[str, RemoteFile]:
        """Every file in the folders."""
        found = []
        folders = sorted(folders)
        async with self._exchange(f"a listing of {folders[0]}"):
            for folder in folders:
                with suppress(*ABSENT):
                    for entry in await self._sftp.readdir(folder.encode()):
                        # Asked for as bytes, so that one name that is not UTF-8 cannot fail the listing.
                        assert isinstance(entry.filename, bytes)
                        path = str(PurePosixPath(folder, entry.filename.decode(errors="replace")))
                        is_link = stat.S_ISLNK(entry.attrs.permissions or 0)
                        found.append(await self._stat(path) if is_link else _file(path, entry.attrs))
        return {file.path: file for file in found if file}

    async def download(self, file: RemoteFile, target: BinaryIO | None = None) -> str:
        """Read as many bytes as the file had when it was seen, and return their SHA-256."""
        digest = hashlib.sha256()
        async with self._exchange(file.path):
            remote = await self._sftp.open(file.path, "rb")
        for offset in range(0, file.size, BLOCK):
            async with self._exchange(file.path):
                block = await remote.read(min(BLOCK, file.size - offset), offset)
            assert isinstance(block, bytes)
            digest.update(block)
            if target:
                target.write(block)
        async with self._exchange(file.path):
            await remote.close()
        return digest.hexdigest()

    async def _stat(self, path: str) -> RemoteFile | None:
        try:
            return _file(path, await self._sftp.stat(path))
        except ABSENT:
            return None

    @asynccontextmanager
    async def _exchange(self, what: str) -> AsyncIterator[None]:
        server = f"The SFTP server of connection {self.conn_id!r}"
        # Connecting and the first question after it are one look, and share its time.
        limit, self._connecting = self._limit - self._connecting, 0.0
        try:
            async with asyncio.timeout(limit):
                yield
        except TimeoutError:
            raise Unreachable(
                f"{server} did not answer within {self._limit:g} s (INTAKE_LOOK_TIMEOUT), at {what}."
            ) from None
        except asyncssh.HostKeyNotVerifiable as error:
            raise Denied(
                f"{server} showed a host key that is not the pinned one. Confirm the key with the server's "
                "owner, then put it in the connection's host_key."
            ) from error
        except asyncssh.PermissionDenied as error:
            raise Denied(
                f"{server} refused the login: the user name, password or private key is wrong. Correct the connection."
            ) from error
        except asyncssh.KeyImportError as error:
            raise Denied(
                f"The private key of connection {self.conn_id!r} cannot be read ({error}). Replace it."
            ) from error
        except asyncssh.SFTPPermissionDenied as error:
            raise Denied(f"{server} denies permission to read {what}. Ask its owner for access.") from error
        except (OSError, asyncssh.Error) as error:
            raise Unreachable(f"{server} failed at {what}: {error or type(error).__name__}.") from error


def _file(path: str, attrs: asyncssh.SFTPAttrs) -> RemoteFile | None:
    if attrs.type not in (FILEXFER_TYPE_REGULAR, FILEXFER_TYPE_UNKNOWN):
        return None
    return RemoteFile(path, attrs.size or 0, attrs.mtime or 0)
