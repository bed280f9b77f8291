"""What the intake needs of a place that holds files. Every exchange has a time limit, and errors name their cause."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass
from threading import Thread
from typing import IO, Any, Self, TypeVar

from stackkit import settings

BLOCK = 1 << 20
T = TypeVar("T")


class Unreachable(Exception):
    """Trying again may help."""


class LoginRefused(Unreachable):
    """A server with too many sessions says the same as one that got a wrong password. So try again, but seldom."""


class Denied(Exception):
    """Trying again will not help until a person has changed something."""


class Forbidden(Denied):
    """We are let in, but not to this path."""


class Absent(Exception):
    """There is no such file or folder."""


@dataclass(frozen=True)
class RemoteFile:
    path: str
    size: int
    modified: int | None  # Unix time. Some servers do not tell.
    tag: str = ""  # Changes with every write, where the place has such a thing.


class Store(ABC):
    """Paths are written as in a Source. Methods raise the exceptions above."""

    def __init__(self, root: str, conn_id: str) -> None:
        self.root, self.conn_id = root, conn_id

    @abstractmethod
    async def __aenter__(self) -> Self: ...

    @abstractmethod
    async def __aexit__(self, *_: object) -> None: ...

    @abstractmethod
    async def stat(self, path: str) -> RemoteFile:
        """Anything but a regular file is `Absent`."""

    @abstractmethod
    async def names(self, folder: str) -> list[str]:
        """What is in the folder. Only wildcards need this."""

    @abstractmethod
    def read(self, path: str) -> AsyncGenerator[bytes, None]:
        """The file, block by block, to its end."""

    @abstractmethod
    async def write(self, path: str, content: IO[bytes]) -> None:
        """Make the folders, and let the file appear only once it is whole."""

    @abstractmethod
    def explain(self, error: Exception, what: str) -> Exception | None:
        """Which of the exceptions above the client's error amounts to."""

    @property
    @abstractmethod
    def title(self) -> str:
        """How a sentence about this place begins."""

    @asynccontextmanager
    async def exchange(self, what: str) -> AsyncIterator[None]:
        limit = settings.get("INTAKE_LOOK_TIMEOUT")
        try:
            async with asyncio.timeout(limit):
                yield
        except TimeoutError:
            raise Unreachable(
                f"{self.title} did not answer within {limit:g} s (INTAKE_LOOK_TIMEOUT), at {what}."
            ) from None
        except Exception as error:
            if explained := self.explain(error, what):
                raise explained from error
            raise

    async def call(self, what: str, function: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """An exchange through a client that blocks. Unlike `to_thread`, a call that hangs is left behind."""
        result: Future[T] = Future()

        def work() -> None:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(function(*arguments, **options))
                except Exception as error:
                    result.set_exception(error)

        async with self.exchange(what):
            Thread(target=work, daemon=True).start()
            return await asyncio.wrap_future(result)

    def forbidden(self, what: str) -> Forbidden:
        return Forbidden(f"{self.title} denies access to {what}. Ask its owner for it.")

    def failed(self, error: Exception, what: str) -> Unreachable:
        return Unreachable(f"{self.title} failed at {what}: {str(error).rstrip('.') or type(error).__name__}.")
