"""Notices a DAG file that takes $AIRFLOW_CONN_X while a worker parses it, before a twin's guard can hide that."""

import inspect
import os
import sys
from typing import Any

from airflow.sdk import get_parsing_context

from stackkit.twins import secrets
from stackkit.twins.guard import CONNECTION_PREFIX
from stackkit.twins.scope import current_scope

LIBRARIES = (f"{sys.prefix}/lib", f"{sys.base_prefix}/lib", __file__.rpartition("/stackkit/")[0] + "/stackkit/")
Environment: Any = type(os.environ)


class _Watched(Environment):
    def __getitem__(self, name: str) -> str:
        value = super().__getitem__(name)
        if name.startswith(CONNECTION_PREFIX) and _asked_by_dag_code() and _parsing():
            secrets.read_while_parsing.add(name.removeprefix(CONNECTION_PREFIX).lower())
        return value


def watch_connections() -> None:
    if any(name.startswith(CONNECTION_PREFIX) for name in os.environ):
        os.environ.__class__ = _Watched


def _parsing() -> bool:
    return bool(get_parsing_context().dag_id) and current_scope() is None


def _asked_by_dag_code() -> bool:
    """Libraries copy the whole environment for reasons of their own."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith((__file__, "<frozen")):
        frame = frame.f_back
    return bool(frame and not frame.f_code.co_filename.startswith(LIBRARIES))
