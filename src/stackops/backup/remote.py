"""Encrypted copies of backups on S3 or SFTP, kept by restic. Each copy is a snapshot of one tar file."""

import itertools
import json
import os
import secrets
import subprocess
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from stackkit import settings
from stackops.backup import archive
from stackops.backup.addresses import SSH_ERRORS, Address
from stackops.errors import Problem
from stackops.files import replacing
from stackops.secrets import vault as vaults

NO_REPOSITORY, WRONG_PASSPHRASE = 10, 12  # restic's exit codes.
FIRST_ANSWER_WITHIN = 90  # By itself restic would try for a quarter of an hour.
TRANSFER_WITHIN = 12 * 3600
PASSED_ON = ("PATH", "SSL_CERT_FILE", "TMPDIR", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY")


class NoRepository(Problem):
    pass


@dataclass(frozen=True)
class Copy:
    snapshot: str
    name: str
    stack_id: str
    machine: str  # A trial restore makes a second stack with the same id.
    made: datetime

    @classmethod
    def of(cls, snapshot: dict[str, Any]) -> "Copy":
        machine = "".join(tag for tag in snapshot.get("tags", []) if tag.startswith("machine-"))
        made = datetime.fromisoformat(snapshot["time"])
        return cls(snapshot["id"], Path(snapshot["paths"][0]).name, snapshot["hostname"], machine, made)


def passphrase() -> str:
    """The setting, or else one that is generated once. It is not among the secrets that are rotated."""
    if chosen := settings.get("BACKUP_PASSPHRASE"):
        return chosen
    return _kept("backup-passphrase", secrets.token_hex(20))


def known_passphrase() -> str:
    """For reading, where a generated one would open nothing."""
    if not (settings.get("BACKUP_PASSPHRASE") or vaults.PATH.with_name("backup-passphrase").exists()):
        raise Problem("These backups need their passphrase. Type it when asked, or set BACKUP_PASSPHRASE.")
    return passphrase()


def adopt_passphrase(text: str) -> None:
    """A new machine goes on with the passphrase that it restored by, unless it has one."""
    if _kept("backup-passphrase", text) == text:
        _shown_marker().touch()


def show_passphrase() -> str:
    _shown_marker().touch()
    return passphrase()


def nobody_knows_the_passphrase() -> bool:
    return not (settings.get("BACKUP_PASSPHRASE") or _shown_marker().exists())


def _shown_marker() -> Path:
    return vaults.PATH.with_name("backup-passphrase-shown")


def _kept(name: str, first_value: str) -> str:
    """A value that stays with this machine's vault volume, and is in no backup."""
    if not (stored := vaults.PATH.with_name(name)).exists():
        with replacing(stored, 0o600) as file:
            file.write(first_value.encode())
    return stored.read_text()


def _tags(label: str) -> str:
    return f"--tag={label},machine-{_kept('backup-machine', secrets.token_hex(4))}"


def configured() -> "Remote":
    return Remote(settings.get("BACKUP_REMOTE") or "", passphrase())


def pick(copies: list[Copy], name: str | None) -> Copy:
    """The named copy, or the newest."""
    if named := [each for each in copies if each.name == name]:
        return named[-1]
    if name or not copies:
        raise Problem(f"There is no backup {f'named {name} ' if name else ''}at that address. --list shows them.")
    # The newest may be that of an empty stack on the new machine, or of a trial that runs beside the real one.
    turns = [machine for machine, _ in itertools.groupby(each.machine for each in copies)]
    if len({each.stack_id for each in copies}) > 1 or len(turns) > len(set(turns)):
        raise Problem("Several stacks keep backups at that address. See them with --list, and choose with --name.")
    return copies[-1]


class Remote:
    def __init__(self, address: str, passphrase: str) -> None:
        self.address, self._passphrase = Address.parse(address), passphrase

    def put(self, file: Path, stack_id: str, label: str) -> None:
        try:
            self._open()
        except NoRepository:
            self._restic("init")
        self._restic("unlock")  # Removes only the locks of processes that have died.
        self._restic("backup", f"--host={stack_id}", _tags(label), "--", file.name, cwd=file.parent)

    def prune(self, stack_id: str, label: str, keep: int) -> None:
        which = [f"--host={stack_id}", _tags(label), "--group-by=host"]
        self._restic("forget", *which, f"--keep-last={keep}", "--prune")

    def copies(self) -> list[Copy]:
        """Oldest first."""
        self._open()
        found = map(Copy.of, json.loads(self._restic("snapshots", "--json", "--no-lock")))
        return sorted((each for each in found if each.name.endswith(".tar")), key=lambda each: each.made)

    def get(self, copy: Copy, output: IO[bytes]) -> None:
        self._restic("dump", "--no-lock", copy.snapshot, f"/{copy.name}", stdout=output)

    def fetch(self, name: str | None) -> Path:
        """Download a copy into the backup folder."""
        copy = pick(self.copies(), name)
        with replacing(path := archive.FOLDER / f"fetched-{copy.name}", 0o600) as file:
            archive.give_to_folders_owner(file)
            self.get(copy, file)
        return path

    def _open(self) -> None:
        self._restic("cat", "config", "--no-lock", timeout=FIRST_ANSWER_WITHIN)

    def _restic(self, *arguments: str, **options: Any) -> bytes:
        with TemporaryDirectory() as private:
            known_hosts = vaults.PATH.with_name("backup-known-hosts")
            where, login = self.address.for_restic(Path(private), known_hosts, settings.get("BACKUP_SSH_KEY") or "")
            environment = {name: value for name, value in os.environ.items() if name.upper() in PASSED_ON}
            environment |= login | {"RESTIC_PASSWORD": self._passphrase, "HOME": private}
            command = ["restic", *where, "--no-cache", "--quiet", "--retry-lock=10m", *arguments]
            options = {"stdout": subprocess.PIPE, "timeout": TRANSFER_WITHIN} | options
            try:
                done = subprocess.run(
                    command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **options
                )
            except subprocess.TimeoutExpired as timeout:
                raise Problem(f"{self.address} does not answer. {_cause(Path(private), timeout.stderr)}") from None
            cause = _cause(Path(private), done.stderr)
        if done.returncode == NO_REPOSITORY:
            raise NoRepository(f"There are no backups at {self.address}.")
        if done.returncode == WRONG_PASSPHRASE:
            raise Problem(f"The backups at {self.address} have another passphrase. Set BACKUP_PASSPHRASE to it.")
        if done.returncode:
            raise Problem(f"{self.address} cannot be used. {cause}")
        return done.stdout


def _cause(private: Path, from_restic: bytes | None) -> str:
    from_ssh = file.read_bytes() if (file := private / SSH_ERRORS).exists() else b""
    lines = [line for said in (from_ssh, from_restic or b"") for line in said.splitlines()[-3:]]
    return b" ".join(lines).decode(errors="replace")
