"""Moves our records to the new start of each day when a daily DAG's time of day changes."""

from datetime import UTC, datetime

from sqlalchemy import text

from stackkit.periods import Cadence
from stackops.keeper import progress
from stackops.pipelines.looking import View
from stackops.pipelines.tables import PERIOD_TABLES

FORGET = text("DELETE FROM stackkit.progress WHERE starts_with(name, :prefix)")
WIDEN = text("""
    UPDATE stackkit.link_reads SET unchecked = true, upstream_starts =
        tstzrange(lower(upstream_starts) - interval '1 day', upper(upstream_starts) + interval '1 day', '[]')
    WHERE upstream = :dag_id
""")


def rekey(view: View) -> None:
    for dag_id, entry in view.catalog.entries.items():
        cadence, prefix = entry.shape.cadence, f"schedule/{dag_id}/"
        if cadence and cadence.once_a_day:
            name = f"{prefix}{cadence.cron}/{cadence.timezone}"
            if not progress.reached(view.session, name):
                if sum(_move(view, table, dag_id, cadence) for table in PERIOD_TABLES):
                    view.session.execute(WIDEN, {"dag_id": dag_id})
                view.session.execute(FORGET, {"prefix": prefix})
                progress.reach(view.session, name, datetime.now(UTC))


def _move(view: View, table: str, dag_id: str, cadence: Cadence) -> int:
    stored = text(f"SELECT DISTINCT period_start FROM stackkit.{table} WHERE dag_id = :dag_id")
    same_key = "".join(f" AND b.{column} = a.{column}" for column in PERIOD_TABLES[table])
    move = text(f"""
        UPDATE stackkit.{table} a SET period_start = :new WHERE dag_id = :dag_id AND period_start = :old
        AND NOT EXISTS (SELECT FROM stackkit.{table} b
                        WHERE b.dag_id = :dag_id AND b.period_start = :new{same_key})
    """)
    moved = 0
    for old in view.session.scalars(stored, {"dag_id": dag_id}).all():
        if (new := cadence.period_of_date(old).start) != old:
            view.session.execute(move, {"dag_id": dag_id, "old": old, "new": new})
            moved += 1
    return moved
