"""The `backup` service: a backup each night, its remote copy, and a rehearsal each week.

What is due follows from the files that exist, so whatever was missed while the stack was off is made up for.
"""

import contextlib
import hashlib
import itertools
import json
import os
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from datetime import time as clock
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any
from zoneinfo import ZoneInfo

from stackkit import alerts, settings
from stackops.alerts import disks
from stackops.backup import archive, rehearsal, remote
from stackops.errors import Problem
from stackops.files import replacing
from stackops.secrets import vault as vaults
from stackops.secrets.vault import Vault

HOUR, DAY = 3600, 86400
REHEARSE_EVERY = 7 * DAY - 2 * HOUR  # A little less, so that it stays with the nightly backup.
SETTINGS = ("STACK_TIMEZONE", "BACKUP_AT", "BACKUP_KEEP", "BACKUP_REMOTE")
UNKNOWN_PASSPHRASE = (
    "The remote copies are encrypted with a generated passphrase that exists only on this machine. "
    "Print it with `scripts/stack backup --passphrase`, and keep it somewhere else."
)


def last_due(now: datetime, at: clock) -> datetime:
    today = datetime.combine(now.date(), at, now.tzinfo)
    return today if today <= now else today - timedelta(days=1)


def take(vault: Vault, keep: int) -> None:
    print(f"Wrote {archive.save(vault, 'nightly').name}.")
    with alerting("prune", "Old backups could not be removed", "The new one was written."):
        # A backup that was killed leaves its partial file behind.
        abandoned = [path for path in archive.FOLDER.glob(".*.tar.*") if path.stat().st_mtime < time.time() - DAY]
        for old in [*archive.saved(vault, "nightly")[:-keep], *abandoned]:
            old.unlink()


def copy(vault: Vault, file: Path, keep: int) -> None:
    to = remote.configured()
    to.put(file, vault.first_start["id"], "nightly")
    to.prune(vault.first_start["id"], "nightly", keep)
    _remember(copied=_copy_stamp(file))
    print(f"Copied {file.name} to {to.address}.")


def rehearse(vault: Vault, file: Path) -> None:
    """Where there is a remote copy, that is the one that gets restored."""
    with TemporaryDirectory() as folder:
        if _is_copied(file):
            copies, file = remote.configured(), Path(folder, file.name)
            with file.open("wb") as output:
                copies.get(remote.pick(copies.copies(), file.name), output)
        rehearsal.rehearse(vault, file)
    _remember(rehearsed=time.time())
    print(f"Rehearsed a restore of {file.name}.")


@contextlib.contextmanager
def alerting(name: str, subject: str, outlook: str) -> Iterator[None]:
    """This runs in a thread, where an error that got away would alert nobody."""
    try:
        yield
    except Exception as error:
        alerts.send(subject, f"{error}\n{outlook}", key=f"backup/{name}")
    else:
        alerts.resolve(f"backup/{name}")


class Schedule:
    def __init__(self) -> None:
        self._not_before: dict[str, float] = {}

    def do_what_is_due(self, now: datetime) -> None:
        vault, keep = Vault.load(vaults.PATH), settings.get("BACKUP_KEEP")
        if self._may_try("reminder", now, HOUR):  # An alert that is not repeated closes after some days.
            remind_of_the_passphrase()
        if not keep:
            return
        last = max([path.stat().st_mtime for path in archive.saved(vault, "nightly")], default=vault.first_start["at"])
        if last < last_due(now, settings.get("BACKUP_AT")).timestamp() and self._may_try("nightly", now, HOUR):
            with alerting("nightly", "The nightly backup failed", "Earlier ones were kept. It is tried every hour."):
                take(vault, keep)
        if not (taken := archive.saved(vault, "nightly")):
            return
        file = taken[-1]
        if settings.get("BACKUP_REMOTE") and not _is_copied(file) and self._may_try("copy", now, HOUR):
            with alerting("copy", "The backup could not be copied", "It is on this machine. It is tried every hour."):
                copy(vault, file, keep)
        due = _state().get("rehearsed", 0) + REHEARSE_EVERY <= now.timestamp()
        if due and self._may_try("rehearsal", now, DAY):
            with alerting("rehearsal", "The rehearsal of a restore failed", "It is tried again tomorrow."):
                rehearse(vault, file)

    def _may_try(self, name: str, now: datetime, retry_after: int) -> bool:
        if allowed := now.timestamp() >= self._not_before.get(name, 0):
            self._not_before[name] = now.timestamp() + retry_after
        return allowed


def remind_of_the_passphrase() -> None:
    if settings.get("BACKUP_REMOTE") and remote.nobody_knows_the_passphrase():
        alerts.send("Write down the passphrase of the backups", UNKNOWN_PASSPHRASE, key="backup/passphrase")
    else:
        alerts.resolve("backup/passphrase")


def serve() -> None:
    if mistakes := settings.mistakes({name: os.environ.get(name, "") for name in SETTINGS}):
        raise Problem(" ".join(mistakes[0]))
    zone, schedule, running = ZoneInfo(settings.get("STACK_TIMEZONE")), Schedule(), Thread()
    # What was switched off since can no longer succeed, which is how its alert would end.
    if not settings.get("BACKUP_KEEP"):
        alerts.resolve("backup/nightly")
        alerts.resolve("backup/rehearsal")
    if not (settings.get("BACKUP_KEEP") and settings.get("BACKUP_REMOTE")):
        alerts.resolve("backup/copy")
    for round_number in itertools.count():
        Path("/tmp/alive").touch()
        if round_number % 3 == 0:
            disks.watch(archive.FOLDER, "the backups")
        if not running.is_alive():
            running = Thread(target=schedule.do_what_is_due, args=[datetime.now(zone)], daemon=True)
            running.start()
        time.sleep(20)


def _is_copied(file: Path) -> bool:
    return _state().get("copied") == _copy_stamp(file)


def _copy_stamp(file: Path) -> list[str]:
    """A new address gets a copy at once."""
    return [file.name, hashlib.sha256((settings.get("BACKUP_REMOTE") or "").encode()).hexdigest()]


def _state() -> dict[str, Any]:
    path = vaults.PATH.with_name("backups.json")
    return json.loads(path.read_text()) if path.exists() else {}


def _remember(**facts: Any) -> None:
    with replacing(vaults.PATH.with_name("backups.json"), 0o600) as file:
        file.write(json.dumps(_state() | facts).encode())
