"""Taking a backup into a file on this machine."""

import os
from datetime import datetime, timezone
from pathlib import Path
from tempfile import NamedTemporaryFile

from stackctl.errors import Problem
from stackctl.stack import Stack


def folder(stack: Stack) -> Path:
    return stack.root / stack.settings.get("BACKUP_DIR", "backups")


def write(stack: Stack, target: Path | None, label: str = "manual") -> Path:
    target = target or folder(stack)
    if target.is_dir():
        target /= f"{label}-{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}.tar"
    try:
        # Under another name until it is whole, so that a failure never costs an earlier backup.
        with NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}.", delete=False) as partial:
            try:
                stack.exec("backup", "python", "-m", "stackops.backup", "write", stdout=partial)
                os.fsync(partial.fileno())
                Path(partial.name).replace(target)
            finally:
                Path(partial.name).unlink(missing_ok=True)
    except OSError as error:
        raise Problem(f"Cannot write {target}: {error.strerror}.") from None
    return target
