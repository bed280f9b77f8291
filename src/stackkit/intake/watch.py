"""Finds files that arrived or changed after their run ended, by comparing the server with the ledger."""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from psycopg import Connection

from stackkit import alerts
from stackkit.intake import ledger, settings
from stackkit.intake.delivery import Delivery, Rest
from stackkit.intake.drop import Denied, Drop, Unreachable
from stackkit.intake.fetch import Download, content_of, download, fingerprint
from stackkit.intake.naming import Slot, slot_of
from stackkit.periods import Cadence

REPORTED = {"broken_resend": "Broken re-send", "bad_checksum": "Wrong checksum"}
log = logging.getLogger(__name__)
_rest = Rest()


@dataclass(frozen=True)
class Change:
    period_start: datetime
    signature: str  # The same for as long as this is the same news.
    reason: str


def changed_files(watch: str, cadence: Cadence, ran: Collection[datetime]) -> list[Change]:
    """The periods among `ran` that should run again. Raises if a server is out of reach."""
    source = json.loads(watch)
    slots = {start: slot_of(source["name"], source["path"], cadence.period_at(start)) for start in sorted(ran)}
    if not slots:
        return []
    with ledger.connect(source["warehouse_conn_id"]) as db:
        return asyncio.run(_changes(db, source, slots))


async def _changes(db: Connection, source: dict[str, Any], slots: dict[datetime, Slot]) -> list[Change]:
    changes = []
    stop_at = time.monotonic() + settings.number("INTAKE_LOOK_TIMEOUT")
    async with Drop(source["sftp_conn_id"]) as drop:
        found = await drop.listing({str(PurePosixPath(slot.path).parent) for slot in slots.values()})
        present = {start: it for start, slot in slots.items() if (it := Delivery.among(found, slot.path))}
        entries = ledger.latest(db, source["name"], [slots[start].period for start in present])
        for start, delivery in present.items():
            entry = entries.get(slots[start].period)
            if not entry or entry.version != delivery.version:
                if _rest.remaining(delivery) or time.monotonic() > stop_at:
                    continue  # Until the next round.
                entry = await _examine(db, drop, slots[start], delivery)
            if entry and entry.outcome == "changed":
                changes.append(Change(start, f"{entry.id} {entry.version}", entry.detail or ""))
    return changes


async def _examine(db: Connection, drop: Drop, slot: Slot, delivery: Delivery) -> ledger.Entry | None:
    """Record what a new version is, so that each is downloaded and reported once."""
    with db.transaction(), TemporaryDirectory(prefix="intake-") as folder:
        if not ledger.try_lock(db, slot):
            return None  # A run is loading it.
        entry = ledger.last(db, slot)
        if entry and entry.version == delivery.version:
            return entry
        try:
            file = await download(drop, delivery, slot.path, Path(folder))
        except Denied as error:
            # The run will fail with this message, and one unreadable file must not hide the others.
            file = Download(delivery, None, problem=str(error))
        except Unreachable as error:
            log.warning("%s It is tried again in the next round.", error)
            return None
        if not file:
            return None
        outcome, detail = _judge(db, slot, file)
        ledger.record(db, slot, outcome, delivery, sha256=file.sha256, detail=detail)
        if outcome in REPORTED:
            log.warning("%s", detail)
            await asyncio.to_thread(alerts.send, f"{REPORTED[outcome]}: {delivery.path}", detail)
        return ledger.last(db, slot)


def _judge(db: Connection, slot: Slot, file: Download) -> tuple[str, str]:
    path = file.delivery.path
    if file.mismatch:
        return "bad_checksum", f"{file.mismatch} Nothing was loaded."
    if file.problem or not file.local:
        return "changed", str(file.problem)
    attempt = ledger.last(db, slot, ledger.BY_RUNS)
    if attempt and attempt.sha256 == file.sha256 and _only_touched(attempt, file.delivery):
        return "unchanged", f"{path} was sent again with the same content."
    accepted_size = ledger.kept_size(db, slot)
    if accepted_size is None:
        return "changed", f"{path} arrived, or changed, after its run had ended."
    size, digest = fingerprint(content_of(file.local), first=accepted_size + 1)
    with closing(ledger.kept_copy(db, slot)) as accepted:
        begins_alike = size <= accepted_size and fingerprint(accepted, first=size) == (size, digest)
    if begins_alike and size < accepted_size and not file.delivery.checksums:
        return "broken_resend", (
            f"{path} is now only the first {size:,} of the {accepted_size:,} bytes that were loaded, so the "
            f"rows of {slot.period} were left as they are. Have it sent again. If the shorter file is right, "
            "put a matching .sha256 beside it or clear the run."
        )
    if begins_alike and size == accepted_size and attempt and attempt.outcome in ledger.ACCEPTED:
        return "unchanged", f"{path} was sent again with the same content."
    return "changed", f"{path} changed after it was loaded."


def _only_touched(attempt: ledger.Entry, delivery: Delivery) -> bool:
    """A refusal may have been about a checksum or a second file, and then it matters that those changed."""
    if attempt.outcome in ledger.ACCEPTED:
        return True
    return not delivery.checksums and (attempt.version or "").rpartition(":")[0] == delivery.version.rpartition(":")[0]
