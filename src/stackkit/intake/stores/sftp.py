"""An SFTP server, through asyncssh: it can be interrupted wherever the server hangs."""

from __future__ import annotations

import asyncio
import os
import posixpath
import re
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, suppress
from typing import IO, Any, Self

import asyncssh
from airflow.providers.common.compat.connection import get_async_connection, get_async_extra_dejson
from asyncssh.constants import FILEXFER_TYPE_REGULAR, FILEXFER_TYPE_UNKNOWN

from stackkit.intake.stores.base import BLOCK, Absent, Denied, LoginRefused, RemoteFile, Store

asyncssh.set_log_level("WARNING")  # Otherwise each look adds twenty lines to the log.


class SftpStore(Store):
    @property
    def title(self) -> str:
        return f"The SFTP server of connection {self.conn_id!r}"

    async def __aenter__(self) -> Self:
        async with self.exchange("the login"), AsyncExitStack() as opened:
            connection = await get_async_connection(self.conn_id)
            options = _options(await get_async_extra_dejson(connection))
            self._ssh = await asyncssh.connect(
                connection.host or "",
                connection.port or 22,
                username=connection.login or (),
                password=connection.password or None,
                **options,
            )
            opened.callback(self._ssh.abort)
            self._sftp = await self._ssh.start_sftp_client()
            opened.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._ssh.close()
        with suppress(OSError, asyncssh.Error):
            async with asyncio.timeout(1):  # A hung server does not answer a goodbye either.
                await self._ssh.wait_closed()

    async def stat(self, path: str) -> RemoteFile:
        async with self.exchange(path):
            attrs = await self._sftp.stat(path)
        if attrs.type not in (FILEXFER_TYPE_REGULAR, FILEXFER_TYPE_UNKNOWN):
            raise Absent(path)
        return RemoteFile(path, attrs.size or 0, attrs.mtime or None)

    async def names(self, folder: str) -> list[str]:
        async with self.exchange(f"a listing of {folder}"):
            # Asked for as bytes, so that one name that is not UTF-8 cannot fail the listing.
            return [os.fsdecode(name) for name in await self._sftp.listdir((folder or ".").encode())]

    async def read(self, path: str) -> AsyncGenerator[bytes, None]:
        async with self.exchange(path):
            remote = await self._sftp.open(path, "rb")
        while True:
            async with self.exchange(path):
                block = await remote.read(BLOCK)
            if not block:
                break
            assert isinstance(block, bytes)
            yield block
        with suppress(Exception):  # All of it has been read, and some servers remove a file as it is closed.
            async with self.exchange(path):
                await remote.close()

    async def write(self, path: str, content: IO[bytes]) -> None:
        folder, unfinished = posixpath.dirname(path), f"{path}.part"
        async with self.exchange(folder):
            if folder and not await self._sftp.isdir(folder):
                await self._sftp.makedirs(folder, exist_ok=True)
        async with self.exchange(path):
            remote = await self._sftp.open(unfinished, "wb")
        while block := content.read(BLOCK):
            async with self.exchange(path):
                await remote.write(block)
        async with self.exchange(path):
            await remote.close()
            try:
                await self._sftp.posix_rename(unfinished, path)
            except asyncssh.SFTPOpUnsupported:  # The plain one does not replace a file.
                with suppress(asyncssh.SFTPNoSuchFile):
                    await self._sftp.remove(path)
                await self._sftp.rename(unfinished, path)

    def explain(self, error: Exception, what: str) -> Exception | None:
        match error:
            case asyncssh.SFTPNoSuchFile() | asyncssh.SFTPNoSuchPath():
                return Absent(what)
            case asyncssh.SFTPPermissionDenied():
                return self.forbidden(what)
            case asyncssh.HostKeyNotVerifiable():
                return Denied(
                    f"{self.title} showed a host key that is not the pinned one. Confirm the key with the server's "
                    "owner, then put it in the connection's host_key."
                )
            case asyncssh.PermissionDenied():
                return LoginRefused(
                    f"{self.title} refused the login: the user name, password or private key is wrong, "
                    "or it allows no more sessions. If this lasts, correct the connection."
                )
            case asyncssh.KeyImportError() | asyncssh.KeyEncryptionError():
                return Denied(f"The private key of connection {self.conn_id!r} cannot be read ({error}). Replace it.")
            case OSError() | asyncssh.Error():
                return self.failed(error, what)
        return None


def _options(extra: dict[str, Any]) -> dict[str, Any]:
    """From the extras that the SFTP provider knows. Its own hook would trust only the first of several host keys."""
    passphrase = extra.get("passphrase") or extra.get("private_key_passphrase") or None
    options: dict[str, Any] = {"passphrase": passphrase}
    if extra.get("private_key"):
        options["client_keys"] = [asyncssh.import_private_key(extra["private_key"], passphrase)]
    elif extra.get("key_file"):
        options["client_keys"] = extra["key_file"]
    if pinned := extra.get("host_key"):
        keys = re.findall(r"(?:ssh|ecdsa)-\S+\s+[A-Za-z0-9+/=]+", pinned) or [f"ssh-rsa {pinned.strip()}"]
        options["known_hosts"] = "".join(f"* {key}\n" for key in keys).encode()
    elif str(extra.get("no_host_key_check")).lower() == "true" or extra.get("known_hosts") == "none":
        options["known_hosts"] = None
    elif extra.get("known_hosts"):
        options["known_hosts"] = extra["known_hosts"]
    return options
