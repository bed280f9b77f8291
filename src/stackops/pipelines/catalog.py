"""The DAGs that Airflow knows now, read from its metadata database."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackkit.links.link import Link
from stackops.pipelines import private
from stackops.pipelines.shapes import Shape

DAGS = text("""
    SELECT d.dag_id, d.is_paused, d.is_stale, d.has_import_errors, d.max_active_runs, s.id, s.dag_hash
    FROM dag d, LATERAL (
        SELECT s.id, s.dag_hash FROM dag_version v JOIN serialized_dag s ON s.dag_version_id = v.id
        WHERE v.dag_id = d.dag_id ORDER BY v.version_number DESC LIMIT 1
    ) s
    WHERE (NOT d.is_stale OR d.has_import_errors) AND (CAST(:dag_id AS text) IS NULL OR d.dag_id = :dag_id)
""")
NEW_DAGS = text("SELECT 1 FROM dag_version WHERE version_number = 1 AND created_at > now() - interval '20 s'")

_shapes: dict[str, tuple[str, Shape]] = {}  # Deserialising is slow, so each version is read once.


@dataclass(frozen=True)
class Entry:
    shape: Shape
    paused: bool
    import_error: bool
    max_active_runs: int


class Catalog:
    """Reads each DAG once, so make a new one for each request."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._known: dict[str, Entry | None] = {}

    def get(self, dag_id: str) -> Entry | None:
        if dag_id not in self._known:
            self._known[dag_id] = next(self._read(dag_id), None)
        return self._known[dag_id]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        entries = {entry.shape.dag_id: entry for entry in self._read(None)}
        self._known.update(entries)
        return entries

    def still_filling(self) -> bool:
        """Files are parsed one by one, so just after a DAG has appeared, its upstream may be about to."""
        return self.session.execute(NEW_DAGS).first() is not None

    def closes_cycle(self, dag_id: str, link: Link, *, followed_only: bool = False) -> bool:
        """Whether the link leads back to its own DAG. A cycle through an earlier period is closed there."""
        seen, todo = set(), [link.upstream]
        while todo:
            if (name := todo.pop()) not in seen:
                seen.add(name)
                every = entry.shape.links.values() if (entry := self.get(name)) else ()
                links = [each for each in every if each.follow or not followed_only]
                todo += [each.upstream for each in links if each.offset_seconds >= 0 or link.offset_seconds < 0]
        return dag_id in seen

    def _read(self, dag_id: str | None) -> Iterator[Entry]:
        for row in self.session.execute(DAGS, {"dag_id": dag_id}).all():
            if _shapes.get(row.dag_id, ("",))[0] != row.dag_hash:
                _shapes[row.dag_id] = row.dag_hash, Shape.of(private.serialized_dag(self.session, row.id))
            yield Entry(_shapes[row.dag_id][1], row.is_paused, row.has_import_errors, row.max_active_runs)
