"""A folder that is mounted into the containers. It may be a network share, so it can hang like any server."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import AsyncGenerator
from io import FileIO
from pathlib import Path
from typing import IO, Self

from stackkit.intake.stores.base import BLOCK, Absent, RemoteFile, Store, Unreachable


class FolderStore(Store):
    @property
    def title(self) -> str:
        return f"The folder {_local(self.root)}"

    async def __aenter__(self) -> Self:
        # A share that is not mounted must not pass for one without files.
        if not await self.call("the first look", _local(self.root).is_dir):
            raise Unreachable(f"{self.title} does not exist in this container. Make it, or see that it is mounted.")
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def stat(self, path: str) -> RemoteFile:
        found = await self.call(path, _local(path).stat)
        if not stat.S_ISREG(found.st_mode):
            raise Absent(path)
        # `cp -p` and `rsync -t` can set the time of modification, but not that of the change.
        return RemoteFile(path, found.st_size, int(found.st_mtime), str(found.st_ctime_ns))

    async def names(self, folder: str) -> list[str]:
        return await self.call(f"a listing of {folder}", os.listdir, _local(folder))

    async def read(self, path: str) -> AsyncGenerator[bytes, None]:
        # Unbuffered, so that closing it does not wait for a read that hangs.
        with await self.call(path, FileIO, _local(path)) as file:
            while block := await self.call(path, file.read, BLOCK):
                yield block

    async def write(self, path: str, content: IO[bytes]) -> None:
        unfinished = _local(f"{path}.part")
        await self.call(path, unfinished.parent.mkdir, parents=True, exist_ok=True)
        with await self.call(path, lambda: unfinished.open("wb")) as file:
            while block := content.read(BLOCK):
                await self.call(path, file.write, block)
        await self.call(path, unfinished.replace, _local(path))

    def explain(self, error: Exception, what: str) -> Exception | None:
        if not isinstance(error, OSError):
            return None
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            return Absent(what)
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            return self.forbidden(what)
        return self.failed(error, what)


def _local(path: str) -> Path:
    return Path(path.removeprefix("file://"))
