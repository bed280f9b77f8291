"""Which twin the running code belongs to, and which connection it gets for which."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from airflow.sdk import get_current_context

from stackkit.twins.marks import ENVIRONMENT_VARIABLE, SUFFIX


@dataclass(frozen=True)
class Scope:
    dag_id: str
    allowed_connections: frozenset[str] = frozenset()

    def connection_for(self, conn_id: str) -> str:
        if conn_id in self.allowed_connections or conn_id.endswith(SUFFIX):
            return conn_id
        return conn_id + SUFFIX

    def attach(self, dag: Any) -> None:
        dag.twin_scope = self

    @staticmethod
    def of(twin: Any) -> Scope:
        return twin.twin_scope

    def to_json(self) -> str:
        return json.dumps([self.dag_id, sorted(self.allowed_connections)])

    @classmethod
    def from_json(cls, text: str) -> Scope:
        dag_id, allowed = json.loads(text)
        return cls(dag_id, frozenset(allowed))


# The triggerer runs production's triggers and those of twins side by side, each in an asyncio task.
trigger_scope: ContextVar[Scope | None] = ContextVar("trigger_scope", default=None)


def current_scope() -> Scope | None:
    """None in production."""
    if scope := trigger_scope.get():
        return scope
    with suppress(RuntimeError):  # No task is running in this process.
        if scope := getattr(get_current_context()["dag"], "twin_scope", None):
            return scope
    if inherited := os.environ.get(ENVIRONMENT_VARIABLE):  # A process that a twin's task started.
        return Scope.from_json(inherited)
    return None
