"""The files in a backup: those on the SFTP stand-in, and those that tasks wrote to the data volume."""

import os
import subprocess
import tarfile
from pathlib import Path

from stackops.errors import Problem

FILES = Path("/files")


def pack(target: Path) -> None:
    if not FILES.exists():
        return
    command = ["tar", "--create", "--gzip", "--ignore-failed-read", f"--file={target}", "-C", str(FILES), "."]
    packed = subprocess.run(command, capture_output=True, text=True)
    if packed.returncode > 1:  # 1: a file changed meanwhile, as during an upload.
        raise Problem(packed.stderr.strip())


def put_back(packed: Path) -> list[str]:
    """Add what is missing. Files that came after the backup stay, so that their days can catch up. Returns notes."""
    notes = []
    with tarfile.open(packed) as tar:
        for member in tar:
            if os.path.lexists(target := FILES / member.name):
                continue
            # Under another name until it is whole, since a second try skips what is there.
            partial = target.with_name(".restoring")
            try:
                tarfile.tar_filter(member, str(FILES))  # Only as a check: it would also change the permissions.
                if not partial.is_dir() or partial.is_symlink():
                    partial.unlink(missing_ok=True)
                else:
                    partial.rmdir()
                renamed = member.replace(name=str(partial.relative_to(FILES)), deep=False)
                tar.extract(renamed, FILES, numeric_owner=True, filter="fully_trusted")
                partial.rename(target)
            except (tarfile.FilterError, NotADirectoryError):
                notes.append(f"Not restored, since a file or link stands in place of its folder: {member.name}")
    if (FILES / "data").exists():  # Docker gives a volume the image's permissions only while it is empty.
        (FILES / "data").chmod(0o2775)
    return notes
