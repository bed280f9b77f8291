"""Which periods were made by other code than their DAG has now.

That is no part of a period's stored state, so it cannot start a run, hold up a link or raise an alert, and an
edit, or taking it back, costs nothing however long the history is.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackkit.code_versions import EDITED
from stackops.pipelines.graph import Graph
from stackops.pipelines.outline import DagOutline

MOST_NAMED = 5

NOTE = text(
    "INSERT INTO stackkit.code_versions VALUES (:dag_id, :version, CAST(:files AS jsonb)) ON CONFLICT DO NOTHING"
)
FILES = text("SELECT files FROM stackkit.code_versions WHERE dag_id = :dag_id AND version = :version")
HARMLESS = text("SELECT dag_id, earlier, later FROM stackkit.harmless_changes ORDER BY declared_at")
DECLARE = text("""
    INSERT INTO stackkit.harmless_changes VALUES (:dag_id, :earlier, :later, :who, now()) ON CONFLICT DO NOTHING
""")
UNDO = text("""
    DELETE FROM stackkit.harmless_changes WHERE dag_id = :dag_id
      AND declared_at = (SELECT max(declared_at) FROM stackkit.harmless_changes WHERE dag_id = :dag_id) RETURNING 1
""")


class Difference(NamedTuple):
    """Between the code that a period ran, and the current code."""

    reason: str
    files: tuple[str, ...]


def note_version(session: Session, outline: DagOutline) -> None:
    session.execute(NOTE, {"dag_id": outline.dag_id, "version": outline.code, "files": json.dumps(outline.files)})


def alike(version: str, harmless: Sequence[tuple[str, str]]) -> set[str]:
    """The version, and all that harmless changes lead to or from."""
    found = {version}
    while more := {each for change in harmless if not found.isdisjoint(change) for each in change} - found:
        found |= more
    return found


def last_change(newest_first: Iterable[Collection[str]], current: Collection[str]) -> set[str]:
    """Given the versions that each period ran: the last to have been replaced, with the edits that tasks ran into."""
    others = [set(ran).difference(current) for ran in newest_first]
    last = next(filter(None, ({_saved(each) for each in ran}.difference(current) for ran in others)), set())
    return {each for ran in others for each in ran if _saved(each) in last or _saved(each) in current}


def _saved(version: str) -> str:
    return version.partition(EDITED)[0]


class Code:
    """Reads each thing once, so make a new one for each request."""

    def __init__(self, session: Session, graph: Graph) -> None:
        self.session, self.graph = session, graph
        self._differences: dict[tuple[str, tuple[str, ...]], Difference | None] = {}

    def current(self, dag_id: str) -> set[str]:
        return self.alike(dag_id, self.graph.outlines[dag_id].code)

    def alike(self, dag_id: str, version: str) -> set[str]:
        return alike(version, self._harmless.get(dag_id, ()))

    def difference(self, dag_id: str, ran: tuple[str, ...]) -> Difference | None:
        """None also if either code is not known."""
        outline = self.graph.outlines[dag_id]
        if not outline.code or ran in ((), (outline.code,)):
            return None
        if (dag_id, ran) not in self._differences:
            self._differences[dag_id, ran] = self._difference(outline, set(ran) - self.current(dag_id))
        return self._differences[dag_id, ran]

    def declare_harmless(self, dag_id: str, versions: Iterable[str], who: str) -> None:
        change = {"dag_id": dag_id, "later": self.graph.outlines[dag_id].code, "who": who}
        for version in versions:
            self.session.execute(DECLARE, change | {"earlier": version})

    def undo_harmless(self, dag_id: str) -> bool:
        """The last declaration. False if there is none."""
        return self.session.execute(UNDO, {"dag_id": dag_id}).first() is not None

    def _difference(self, outline: DagOutline, others: set[str]) -> Difference | None:
        if not others:
            return None
        if not (saved := {_saved(each) for each in others} - self.current(outline.dag_id)):
            return Difference("A file of its code was saved while it ran, so it may have read either text.", ())
        files = sorted({name for version in saved for name in self._changed_files(outline, version)})
        more = f" and {len(files) - MOST_NAMED} more" if files[MOST_NAMED:] else ""
        names = f": {', '.join(files[:MOST_NAMED])}{more}" if files else ""
        return Difference(f"Its code has changed since it ran{names}.", tuple(files))

    def _changed_files(self, outline: DagOutline, version: str) -> set[str]:
        """Leaves out what was declared harmless. Names none if the keeper never saw that version."""
        harmless = self._harmless.get(outline.dag_id, ())
        same = alike(version, harmless)
        version = next((later for _, later in reversed(harmless) if later in same), version)
        files = self.session.scalar(FILES, {"dag_id": outline.dag_id, "version": version})
        return {name for name, _ in files.items() ^ outline.files.items()} if files else set()

    @cached_property
    def _harmless(self) -> Mapping[str, Sequence[tuple[str, str]]]:
        found = defaultdict(list)
        for dag_id, earlier, later in self.session.execute(HARMLESS):
            found[dag_id].append((earlier, later))
        return found
