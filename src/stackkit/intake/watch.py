"""Finds files that arrived or changed after their run ended, by comparing a store with the ledger."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from psycopg import Connection

from stackkit import alerts, settings
from stackkit.intake import ledger, versions
from stackkit.intake.delivery import Delivery, Finder, SettleTimer, stamp_of
from stackkit.intake.fetch import receive
from stackkit.intake.ledger import HELD, TO_RUN, LedgerEntry
from stackkit.intake.location import ExpectedFile
from stackkit.intake.replacing import accepted_version, objection, same_content
from stackkit.intake.stores import open_store
from stackkit.intake.stores.base import Denied, Forbidden, RemoteFile, Store, Unreachable
from stackkit.intake.versions import Version

NOT_FETCHED = ("incomplete", "unreadable")
MOST_ERRORS = 3  # In a round. One bad file must not hide the others, nor a dead server take all day.
HOUR, MONTH = 3600, 30 * 86400


@dataclass
class Round:
    """Whether each period that was looked at is settled. One that is not needs another look soon."""

    settled: dict[str, bool] = field(default_factory=dict)
    error: Exception | None = None


class SourceWatcher:
    """Looks at one source, round after round, and writes what it finds into the ledger."""

    def __init__(self, dag_id: str, whole: Iterable[RemoteFile] = ()) -> None:
        self.dag_id = dag_id
        self._timer = SettleTimer(whole)
        self._old_rereads = 0

    def look(self, db: Connection, recent: Sequence[ExpectedFile], older: Sequence[ExpectedFile] = ()) -> Round:
        result = Round()
        self._old_rereads = 1
        if recent or older:
            try:
                asyncio.run(self._look(db, recent, older, result))
            except (Unreachable, Denied) as error:
                result.error = error
        return result

    async def _look(
        self, db: Connection, recent: Sequence[ExpectedFile], older: Sequence[ExpectedFile], result: Round
    ) -> None:
        periods, errors, seen_a_file = [*recent, *older], 0, False
        stop_at = time.monotonic() + settings.get("INTAKE_LOOK_TIMEOUT")
        async with open_store(periods[0].root, periods[0].conn_id) as store:
            finder = Finder(store)
            for number, expected in enumerate(periods):
                is_recent = number < len(recent)
                # The rest wait for the next round, but each round gets further than the recent ones.
                if errors == MOST_ERRORS or (number > len(recent) and time.monotonic() > stop_at):
                    break
                try:
                    known, entries = versions.of(db, expected), ledger.entries(db, expected)
                    delivery = await finder.find(expected, known[-1].files if known else ())
                    reread = bool(delivery and known and self._reread_is_due(delivery, known[-1], is_recent))
                    is_calm = not (reread or _is_news(delivery, known, entries) or _needs_review(known, entries))
                    settled = is_calm or await self._compare(db, finder.store, expected, delivery, reread)
                except Unreachable as error:
                    errors, result.error = errors + 1, result.error or error
                else:
                    seen_a_file |= bool(delivery)
                    result.settled[expected.period] = settled
        if finder.denial and not seen_a_file and len(periods) > 1:
            raise Denied(finder.denial)

    async def _compare(
        self, db: Connection, store: Store, expected: ExpectedFile, delivery: Delivery | None, reread: bool
    ) -> bool:
        """Bring the ledger up to date with the store. False if that has to wait."""
        with db.transaction():
            if not ledger.try_lock(db, expected):
                return False  # A run is loading it.
            known = versions.of(db, expected)
            is_news = _is_news(delivery, known, ledger.entries(db, expected))
            if delivery and is_news and self._timer.remaining(delivery, expected.quiet):
                return False
            try:
                if delivery and delivery.lacks:
                    # A set from which files have only been removed is being tidied away, and is no news.
                    if known and any(stamp_of(file) not in known[-1].stamp for file in delivery.files):
                        self._record(db, expected, "incomplete", None, f"{delivery.lacks} Nothing new was loaded.")
                        return True
                    is_news = False
                elif delivery and (is_news or reread):
                    if not await receive(db, store, expected, delivery, self._timer, renew=False):
                        return False
                    self._timer.forget(delivery)
            except Forbidden as denial:
                self._record(db, expected, "unreadable", None, str(denial))
                return True
            except Unreachable as error:
                outage = error  # Raised after the commit, which keeps what was read whole before it.
            else:
                self._review(db, expected, is_news)
                return True
        raise outage

    def _reread_is_due(self, delivery: Delivery, newest: Version, is_recent: bool) -> bool:
        """SFTP shows only size and date, and `put -p` can leave both as they were."""
        if all(file.tag for file in delivery.files):
            return False
        now = datetime.now(UTC)
        unread, age = (now - newest.read_at).total_seconds(), (now - newest.received_at).total_seconds()
        if is_recent:  # The more seldom, the longer it has been the same, and the larger it is.
            return unread >= max(min(age / 10, HOUR), newest.size / 100_000)
        if unread < MONTH or not self._old_rereads:
            return False
        self._old_rereads -= 1
        return True

    def _review(self, db: Connection, expected: ExpectedFile, is_news: bool) -> None:
        """Say in the ledger what the current version amounts to, once."""
        known, entries = versions.of(db, expected), ledger.entries(db, expected)
        if not (is_news or _needs_review(known, entries)):
            return
        if version := versions.current(known):
            self._record(db, expected, *_judge(db, expected, version, entries))
        else:
            self._record(db, expected, "unchanged", None, f"{expected.path} has left the server.")

    def _record(
        self, db: Connection, expected: ExpectedFile, outcome: str, version: Version | None, detail: str
    ) -> None:
        last = ledger.last(db, expected)
        said_before = last and (last.outcome, last.sha256) == (outcome, version and version.sha256)
        if last and said_before and outcome != "unchanged" and last.version_id == (version and version.id):
            return
        ledger.record(db, expected, outcome, version, detail=detail)
        run_said_so = last and last.outcome in ledger.BY_RUNS and detail in (last.detail or "")
        if outcome in HELD and not (said_before or run_said_so):
            alerts.send(f"{HELD[outcome]}: {version.name if version else expected.path}", detail, dag_id=self.dag_id)


def _is_news(delivery: Delivery | None, known: Sequence[Version], entries: Sequence[LedgerEntry]) -> bool:
    last, stamp = entries[0] if entries else None, known[-1].stamp if known else None
    if last and last.stamp and not last.version_id:  # Release 0.1 noted files of which there is no version.
        stamp = last.stamp
    return bool(delivery and (delivery.stamp != stamp or (last and last.outcome in ("missing", *NOT_FETCHED))))


def _needs_review(known: Sequence[Version], entries: Sequence[LedgerEntry]) -> bool:
    """A task fetched a version and then died, or what could not be fetched may be gone."""
    version = versions.current(known)
    is_unrecorded = version and all(entry.version_id != version.id for entry in entries)
    return bool(is_unrecorded or (entries and entries[0].outcome in NOT_FETCHED))


def _judge(
    db: Connection, expected: ExpectedFile, version: Version, entries: Sequence[LedgerEntry]
) -> tuple[str, Version, str]:
    if (found := objection(db, expected, version)) and found.outcome in HELD:
        return found.outcome, version, found.detail
    # What the last run made of the period, unless it has yet to run again.
    attempt = next((each for each in entries if each.outcome in (*ledger.BY_RUNS, *TO_RUN, "unreachable")), None)
    same = "unchanged", version, f"{version.name} was sent again with the same content."
    if attempt and attempt.outcome == "refused" and _only_touched(attempt, version):
        return same
    if found:
        return "changed", version, found.detail  # The run fails with this message.
    accepted = accepted_version(db, expected)
    is_loaded = attempt and attempt.outcome in ledger.ACCEPTED
    if (
        attempt
        and is_loaded
        and (attempt.sha256 == version.sha256 or (accepted and same_content(db, accepted, version)))
    ):
        return same
    how = "changed after it was loaded" if accepted else "arrived, or changed, after its run had ended"
    return "changed", version, f"{version.name} {how}."


def _only_touched(attempt: LedgerEntry, version: Version) -> bool:
    """A refusal may have been about a checksum or a second file, and then it matters that those changed."""
    before, now = (
        re.sub(r"(?<!\.sha256)(:\d+):\d+(/\S+)?", r"\1", stamp or "") for stamp in (attempt.stamp, version.stamp)
    )
    return (attempt.sha256, before) == (version.sha256, now)
