"""The DAGs that Airflow knows now, read from its metadata database."""

import logging
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from stackops.airflow_compat import stored_dags
from stackops.pipelines.graph import Graph
from stackops.pipelines.outline import DagOutline

log = logging.getLogger(__name__)

_outlines: dict[str, tuple[str, DagOutline]] = {}  # Deserialising is slow, so each version is read once.
_graph = Graph({})


@dataclass(frozen=True)
class Entry:
    outline: DagOutline
    paused: bool
    import_error: bool
    max_active_runs: int
    next_logical_date: datetime | None = None  # Of the next run that the scheduler will create.
    next_run_at: datetime | None = None

    @property
    def stopped(self) -> str:
        """Why none of its runs would start, if so."""
        obstacle = "has an import error" if self.import_error else "is paused" if self.paused else ""
        return obstacle and f"{self.outline.dag_id} {obstacle}."


class Catalog:
    """Reads the DAGs once, so make a new one for each request."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def get(self, dag_id: str) -> Entry | None:
        return self.entries.get(dag_id)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return {
            row.dag_id: Entry(
                self._outline(row),
                row.is_paused,
                row.has_import_errors,
                row.max_active_runs,
                row.next_dagrun,
                row.next_dagrun_create_after,
            )
            for row in stored_dags.present_dags(self.session)
        }

    @cached_property
    def graph(self) -> Graph:
        global _graph
        outlines = {dag_id: entry.outline for dag_id, entry in self.entries.items()}
        if (graph := _graph).outlines != outlines:
            graph = _graph = Graph(outlines)
        return graph

    def _outline(self, row: Any) -> DagOutline:
        version, outline = _outlines.get(row.dag_id, (None, None))
        if outline is None or version != row.dag_hash:
            try:
                outline = DagOutline.of(stored_dags.serialized_dag(self.session, row.serialized_id))
            except SQLAlchemyError:
                raise
            except Exception as error:  # One DAG's trouble must not stop another's.
                log.exception("Could not read the DAG %s.", row.dag_id)
                outline = DagOutline(row.dag_id, None, f"It cannot be read from Airflow's database: {error}")
            _outlines[row.dag_id] = row.dag_hash, outline
        return outline
