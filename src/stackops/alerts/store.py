"""An alert's life: raised, released to the outbox, resolved. No function here commits."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackkit.alerts.spool import Note

log = logging.getLogger(__name__)

LONGEST_SUBJECT, LONGEST_BODY = 250, 10_000


class Kind(StrEnum):
    FAILED = "failed"
    LATE = "late"
    NO_RUN = "no_run"
    IMPORT = "import"
    PROBLEM = "problem"  # Of one DAG, noted by a chore of the keeper.
    SERVICE = "service"
    FINDER = "finder"  # The search for one of the above fails.
    CONDITION = "condition"  # Sent with a key.
    MESSAGE = "message"  # Sent without one.


@dataclass(frozen=True)
class Alert:
    kind: Kind
    key: str
    subject: str
    body: str
    dag_id: str | None = None
    patience: timedelta = timedelta()  # If the cause is over within this time, nobody hears of it.
    explained: bool = False  # Another alert has the cause. Patience counts from when that is no longer so.


RAISE = text("""
    INSERT INTO stackkit.alerts AS a (kind, key, dag_id, subject, body, patience, release_at)
    VALUES (:kind, :key, :dag_id, :subject, :body, :patience, now() + :patience)
    ON CONFLICT (kind, key) WHERE resolved_at IS NULL DO UPDATE
    SET dag_id = :dag_id, subject = :subject, body = :body, seen_at = now(),
        release_at = CASE WHEN :explained THEN greatest(a.release_at, excluded.release_at) ELSE a.release_at END
    RETURNING id
""")
RESOLVE = text("""
    WITH unheard AS (
        DELETE FROM stackkit.alerts WHERE id = ANY(:ids) AND NOT released AND patience > '0' RETURNING id
    )
    UPDATE stackkit.alerts SET resolved_at = now() WHERE id = ANY(:ids) AND id NOT IN (SELECT id FROM unheard)
""")
OPEN = text("SELECT id, key, dag_id, seen_at FROM stackkit.alerts WHERE kind = :kind AND resolved_at IS NULL")
UNRELEASED = text("SELECT id FROM stackkit.alerts WHERE NOT released")
RELEASE = text("""
    WITH due AS (
        UPDATE stackkit.alerts SET released = true, channels = CAST(:channels AS text[])
        WHERE NOT released AND release_at <= now() RETURNING id, subject, body
    ), queued AS (
        INSERT INTO stackkit.alert_outbox (alert_id, channel) SELECT id, unnest(CAST(:channels AS text[])) FROM due
    )
    SELECT * FROM due ORDER BY id
""")
# What waited for a channel that is no longer set goes to the channels that have not had it.
REDIRECT = text("""
    WITH orphaned AS (
        DELETE FROM stackkit.alert_outbox WHERE channel <> ALL(CAST(:channels AS text[])) RETURNING alert_id
    ), queued AS (
        INSERT INTO stackkit.alert_outbox (alert_id, channel)
        SELECT id, channel FROM stackkit.alerts, unnest(CAST(:channels AS text[])) AS channel
        WHERE id IN (SELECT alert_id FROM orphaned) AND channel <> ALL(channels) ON CONFLICT DO NOTHING
    )
    UPDATE stackkit.alerts SET channels = CAST(:channels AS text[]) WHERE id IN (SELECT alert_id FROM orphaned)
""")
REOPEN = text("UPDATE stackkit.alerts SET resolved_at = NULL WHERE id = :id RETURNING key")
RENEW_PATIENCE = text("""
    UPDATE stackkit.alerts SET release_at = greatest(release_at, now() + patience) WHERE NOT released AND patience > '0'
""")
# Nobody resolves a message, nor a condition whose sender is gone. A weekly sender must stay within the limit.
EXPIRED = text("""
    SELECT id FROM stackkit.alerts WHERE resolved_at IS NULL
    AND seen_at < now() - CASE kind WHEN 'message' THEN interval '1 day' ELSE interval '8 days' END
""")
FORGET = text("""
    DELETE FROM stackkit.alerts a WHERE resolved_at < now() - interval '90 days'
    AND NOT EXISTS (SELECT FROM stackkit.alert_outbox WHERE alert_id = a.id)
""")
SHOWN = text("SELECT * FROM stackkit.open_alerts ORDER BY id DESC")
DISMISS = text("UPDATE stackkit.alerts SET dismissed = true WHERE id = :id")


def raise_alert(session: Session, alert: Alert) -> int:
    """Open the alert, or bring its text up to date if it is open."""
    values = vars(alert) | {
        "key": _storable(alert.key, 500),
        "dag_id": alert.dag_id and _storable(alert.dag_id, 250),
        "subject": " ".join(_storable(alert.subject, LONGEST_SUBJECT).split()),
        "body": _storable(alert.body, LONGEST_BODY),
    }
    return session.execute(RAISE, values).scalar_one()


def resolve(session: Session, ids: Iterable[int]) -> None:
    if ids := list(ids):
        session.execute(RESOLVE, {"ids": ids})


def reopen(session: Session, alert_id: int) -> str:
    """Without another message. Returns its key."""
    return session.execute(REOPEN, {"id": alert_id}).scalar_one()


def open_of(session: Session, kind: Kind) -> list[Any]:
    return list(session.execute(OPEN, {"kind": kind}))


def unreleased(session: Session) -> set[int]:
    return set(session.scalars(UNRELEASED))


def replace(session: Session, kind: Kind, found: Iterable[Alert]) -> None:
    """Make these the open alerts of their kind."""
    current = {raise_alert(session, alert) for alert in found}
    resolve(session, {row.id for row in open_of(session, kind)} - current)


def take(session: Session, note: Note) -> None:
    """Apply a call of `stackkit.alerts.send` or `resolve`."""
    if note.key is None:
        raise_alert(session, Alert(Kind.MESSAGE, note.id, note.subject, note.body, note.dag_id))
    elif note.resolved:
        key = _storable(note.key, 500)
        resolve(session, [row.id for row in open_of(session, Kind.CONDITION) if row.key == key])
    else:
        patience = timedelta(seconds=max(note.after_seconds, 0))
        raise_alert(session, Alert(Kind.CONDITION, note.key, note.subject, note.body, note.dag_id, patience))


def release(session: Session, channels: Collection[str]) -> None:
    """Put the alerts that are due into each channel's outbox, and into the log."""
    session.execute(REDIRECT, {"channels": list(channels)})
    for alert in session.execute(RELEASE, {"channels": list(channels)}):
        log.error("ALERT: %s\n%s", alert.subject, alert.body)


def renew_patience(session: Session) -> None:
    """After a time in which nobody looked, and in which a cause may have ended."""
    session.execute(RENEW_PATIENCE)


def tidy(session: Session) -> None:
    resolve(session, session.scalars(EXPIRED))
    session.execute(FORGET)


def shown(session: Session) -> list[dict[str, Any]]:
    return [row._asdict() for row in session.execute(SHOWN)]


def dismiss(session: Session, alert_id: int) -> None:
    """Hide it. It stays open, so that its cause is not reported again."""
    session.execute(DISMISS, {"id": alert_id})


def _storable(words: str, longest: int) -> str:
    words = "".join(char if char.isprintable() or char in "\n\t" else " " for char in words)
    return words if len(words) <= longest else f"{words[: longest - 3]}..."
