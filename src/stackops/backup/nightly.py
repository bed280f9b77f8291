"""A backup each night, and at once if the stack was off at that time."""

import os
import time
from datetime import datetime, timedelta
from datetime import time as clock
from pathlib import Path
from threading import Thread
from zoneinfo import ZoneInfo

from stackkit import alerts
from stackops.backup import archive
from stackops.errors import Problem
from stackops.secrets.vault import Vault
from stackops.settings import whole_number

RETRY_AFTER = timedelta(hours=1)


def last_due(now: datetime, at: clock) -> datetime:
    today = datetime.combine(now.date(), at, now.tzinfo)
    return today if today <= now else today - timedelta(days=1)


def take(keep: int) -> None:
    """Runs in a thread, where an error that got away would alert nobody."""
    try:
        vault = Vault.load()
        path = archive.save(vault, _label(vault))
    except Exception as error:
        alerts.send("The nightly backup failed", f"{error}\nEarlier backups were kept. The next try is in an hour.")
        return
    print(f"Wrote {path.name}.")
    try:
        for old in _taken(vault)[:-keep]:
            old.unlink()
    except OSError as error:
        alerts.send("Old backups could not be removed", f"{error}\nThe new one, {path.name}, was written.")


def serve() -> None:
    keep = whole_number("BACKUP_KEEP", 7)
    zone = ZoneInfo(os.environ.get("STACK_TIMEZONE") or "UTC")
    try:
        at = clock.fromisoformat(os.environ.get("BACKUP_AT") or "03:00")
    except ValueError:
        raise Problem("BACKUP_AT must be a time of day, such as 03:00.") from None
    running, not_before = Thread(), datetime.now(zone)
    while True:
        Path("/tmp/alive").touch()
        now, vault = datetime.now(zone), Vault.load()
        newest = max([path.stat().st_mtime for path in _taken(vault)], default=vault.first_start["at"])
        if keep and newest < last_due(now, at).timestamp() and now >= not_before and not running.is_alive():
            running, not_before = Thread(target=take, args=[keep], daemon=True), now + RETRY_AFTER
            running.start()
        time.sleep(20)


def _label(vault: Vault) -> str:
    # Named after this stack, so that a new or second stack never prunes another's backups.
    return f"nightly-{vault.first_start['id']}"


def _taken(vault: Vault) -> list[Path]:
    return sorted(archive.FOLDER.glob(f"{_label(vault)}-*.tar"))
