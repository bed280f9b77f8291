"""The table `stackkit.periods`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackkit.periods import DAY, Period
from stackops.pipelines.graph import Graph, Place
from stackops.pipelines.keys import key_of, period_near, period_of
from stackops.pipelines.records import Doubt, Output, Read, Record, Repeat, Run, Task, Why
from stackops.pipelines.states import PeriodState
from stackops.pipelines.tracker import NO_ROW, Row

BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)
DEFAULTS = vars(PeriodState(""))

ROWS = text("""
    SELECT period_key, record, state, details FROM stackkit.periods
    WHERE dag_id = :dag_id AND period_key >= :first AND period_key < :end
""")
STATES = text("""
    SELECT p.dag_id, period_key, state, details, run_id, ended_at, code, has_figures
    FROM unnest(CAST(:dag_ids AS text[]), CAST(:firsts AS timestamptz[]), CAST(:lasts AS timestamptz[])) r (id, lo, hi),
    LATERAL (SELECT * FROM stackkit.periods WHERE dag_id = r.id AND period_key BETWEEN lo AND hi OFFSET 0) p
""")
COUNT = text("SELECT count(*) FROM stackkit.periods WHERE dag_id = :dag_id")
# As two ranges of the index, which pass over the periods that the current code made.
OTHER_CODE = text("""
    SELECT r.id, code, count(*)
    FROM unnest(CAST(:dag_ids AS text[]), CAST(:versions AS text[])) r (id, version), LATERAL (
        SELECT code FROM stackkit.periods WHERE dag_id = r.id AND code < r.version
        UNION ALL SELECT code FROM stackkit.periods WHERE dag_id = r.id AND code > r.version
    ) p GROUP BY r.id, code
""")
EXTENT = text("SELECT min(period_key), max(period_key) FROM stackkit.periods WHERE dag_id = :dag_id")
SAVE = text("""
    INSERT INTO stackkit.periods SELECT * FROM jsonb_populate_recordset(NULL::stackkit.periods, CAST(:rows AS jsonb))
    ON CONFLICT (dag_id, period_key) DO UPDATE
    SET (record, state, details, run_id, ended_at, under_way, requested, will_rerun, ready, judge_again_at,
         code, has_figures) = (
        excluded.record, excluded.state, excluded.details, excluded.run_id, excluded.ended_at, excluded.under_way,
        excluded.requested, excluded.will_rerun, excluded.ready, excluded.judge_again_at,
        excluded.code, excluded.has_figures)
""")
DELETE = text("DELETE FROM stackkit.periods WHERE dag_id = :dag_id AND period_key = :period_key")


class Store:
    """Reads each row once, with its neighbours, so make a new one for each request."""

    def __init__(self, session: Session, graph: Graph) -> None:
        self.session, self.graph = session, graph
        self._rows: dict[Place, Row] = {}
        self._blocks: dict[tuple[str, int], dict[datetime, Any]] = {}
        self._extents: dict[str, tuple[datetime, datetime] | None] = {}

    def key(self, dag_id: str, period: Period) -> datetime:
        return key_of(self.graph.cadence(dag_id), period)

    def place(self, dag_id: str, key: datetime) -> Place | None:
        """None if the DAG, or that period of it, is gone."""
        outline = self.graph.outlines.get(dag_id)
        period = period_of(outline.cadence, key) if outline else None
        return (dag_id, period) if period else None

    def row(self, dag_id: str, period: Period) -> Row:
        if (row := self._rows.get((dag_id, period))) is None:
            key, width = self.key(dag_id, period), 32 * DAY if self.graph.cadence(dag_id).once_a_day else DAY
            block = dag_id, (key - BEGINNING) // width
            if block not in self._blocks:
                first = BEGINNING + block[1] * width
                found = self.session.execute(ROWS, {"dag_id": dag_id, "first": first, "end": first + width})
                self._blocks[block] = {each.period_key: each for each in found}
            stored = self._blocks[block].pop(key, None)
            row = Row(_record(stored.record), self._state(stored.state, stored.details)) if stored else NO_ROW
            self._rows[dag_id, period] = row
        return row

    def extent(self, dag_id: str) -> tuple[datetime, datetime] | None:
        if dag_id not in self._extents:
            cadence, (first, last) = self.graph.cadence(dag_id), self.session.execute(EXTENT, {"dag_id": dag_id}).one()
            self._extents[dag_id] = first and (period_near(cadence, first).start, period_near(cadence, last).end)
        return self._extents[dag_id]

    def periods(self, dag_id: str) -> list[Period]:
        return [period for _, period in self.where("dag_id = :dag_id", dag_id=dag_id)]

    def count(self, dag_id: str) -> int:
        return self.session.execute(COUNT, {"dag_id": dag_id}).scalar_one()

    def where(self, condition: str, **values: Any) -> list[Place]:
        query = text(f"SELECT dag_id, period_key FROM stackkit.periods WHERE {condition}")
        return [place for row in self.session.execute(query, values) if (place := self.place(*row))]

    def with_other_code(self, dag_ids: Iterable[str]) -> Iterator[tuple[str, tuple[str, ...], int]]:
        """Each DAG, with versions that are not its present one, and how many periods ran those."""
        versions = {name: code for name in dag_ids if (code := self.graph.outlines[name].code)}
        asked = {"dag_ids": list(versions), "versions": list(versions.values())}
        for dag_id, code, count in self.session.execute(OTHER_CODE, asked):
            yield dag_id, tuple(code.split()), count

    def with_code(self, dag_id: str, code: tuple[str, ...]) -> list[Place]:
        return self.where("dag_id = :dag_id AND code = :code", dag_id=dag_id, code=" ".join(code))

    def states(self, wanted: Mapping[str, Iterable[Period]]) -> Iterator[tuple[Place, PeriodState]]:
        """Of those that are stored, in one query and without their records."""
        keys = {name: each for name in wanted if (each := {self.key(name, period): period for period in wanted[name]})}
        ranges = {
            "dag_ids": list(keys),
            "firsts": list(map(min, keys.values())),
            "lasts": list(map(max, keys.values())),
        }
        for dag_id, key, state, details, run_id, ended_at, code, has_figures in self.session.execute(STATES, ranges):
            if period := keys[dag_id].get(key):
                run = {"run_id": run_id, "ended_at": ended_at, "has_figures": has_figures}
                yield (dag_id, period), self._state(state, details, code=tuple((code or "").split()), **run)

    def save(self, rows: Mapping[Place, Row]) -> None:
        kept = [self._columns(place, row) for place, row in rows.items() if row != NO_ROW]
        for first in range(0, len(kept), 2000):
            self.session.execute(SAVE, {"rows": json.dumps(kept[first : first + 2000], default=_plain)})
        if gone := [place for place, row in rows.items() if row == NO_ROW]:
            self.session.execute(DELETE, [{"dag_id": place[0], "period_key": self.key(*place)} for place in gone])
        self._rows.update(rows)

    def _state(self, state: str, details: dict[str, Any], **more: Any) -> PeriodState:
        if details:
            cause = details.get("cause") and self.place(
                details["cause"][0], datetime.fromisoformat(details["cause"][1])
            )
            details = details | {"cause": cause, "mentions": tuple(details.get("mentions", ()))}
        return PeriodState(state, **details, **more)

    def _columns(self, place: Place, row: Row) -> dict[str, Any]:
        record, state = row
        details = {name: value for name, value in vars(state).items() if value != DEFAULTS[name] and name != "state"}
        if state.cause:
            details["cause"] = state.cause[0], self.key(*state.cause)
        state = state.with_run(record.run)
        return {
            "dag_id": place[0],
            "period_key": self.key(*place),
            "record": record,
            "state": state.state,
            "details": details,
            "run_id": state.run_id,
            "ended_at": state.ended_at,
            "code": " ".join(state.code) or None,
            "has_figures": state.has_figures,
            "under_way": record.active is not None,
            "requested": record.requested,
            "will_rerun": state.will_rerun,
            "ready": state.ready,
            "judge_again_at": state.judge_again_at and datetime.fromtimestamp(state.judge_again_at, UTC),
        }


def _plain(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else {k: v for k, v in vars(value).items() if v}


def _record(fields: dict[str, Any]) -> Record:
    doubt = Doubt(*fields["doubt"]) if "doubt" in fields else None
    return Record(_run(fields.get("finished")), _run(fields.get("active")), "requested" in fields, doubt)


def _run(fields: dict[str, Any] | None) -> Run | None:
    if not fields:
        return None
    reads = {name: Read(*read) for name, read in fields.get("reads", {}).items()}
    tasks = {name: _task(Task(*task)) for name, task in fields.get("tasks", {}).items()}
    run = replace(Run(**fields), tasks=tasks, reads=reads)
    if run.why:
        reason, who, mentions = run.why
        run = replace(run, why=Why(reason, who, tuple(mentions)))
    if run.repeat:
        forced_at, stored = run.repeat
        outputs = {name: Output(left, tuple((a, b) for a, b in spans)) for name, (left, spans) in stored.items()}
        run = replace(run, repeat=Repeat(forced_at, outputs))
    return run


def _task(stored: Task) -> Task:
    return stored._replace(states=tuple(stored.states), code=tuple(stored.code))
