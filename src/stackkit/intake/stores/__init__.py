"""The places where files arrive. A new one is a subclass of `base.Store` and a line in KINDS."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stackkit.intake.stores.base import Store

# By what a path begins with. Their clients are slow to import, so they are loaded on first use.
KINDS = {"": ("sftp", "SftpStore"), "s3": ("s3", "S3Store"), "file": ("folder", "FolderStore")}


def scheme_of(path: str) -> str:
    return path.partition("://")[0] if "://" in path else ""


def open_store(root: str, conn_id: str) -> Store:
    """For `async with`. `root` is the folder under which all of a source's files lie."""
    module, name = KINDS[scheme_of(root)]
    store: Store = getattr(import_module(f"{__name__}.{module}"), name)(root, conn_id)
    return store
