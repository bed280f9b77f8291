"""Where Airflow finds connections and Variables, and which ones it did not find."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

from airflow.configuration import ensure_secrets_loaded
from airflow.secrets.metastore import MetastoreBackend


class Lookup(NamedTuple):
    kind: str  # "connection" or "variable"
    name: str

    def __str__(self) -> str:
        return f"the {self.kind} {self.name!r}"


def is_outside_the_database(conn_id: str) -> bool:
    """In AIRFLOW_CONN_* or a secrets backend. Where Airflow would pass over one that fails, this raises."""
    others = (backend for backend in ensure_secrets_loaded() if not isinstance(backend, MetastoreBackend))
    return any(backend.get_connection(conn_id=conn_id) for backend in reversed(list(others)))


@contextmanager
def noting_misses(missed: list[Lookup]) -> Iterator[None]:
    """The database is asked last, so what it does not give, nobody has."""

    def noting(kind: str, argument: str) -> Callable[..., Any]:
        ask = getattr(MetastoreBackend, f"get_{kind}")

        def asking(backend: MetastoreBackend, *args: Any, **named: Any) -> Any:
            found = None
            try:
                return (found := ask(backend, *args, **named))
            finally:
                if found is None:
                    missed.append(Lookup(kind, args[0] if args else named[argument]))

        return asking

    with patch.multiple(
        MetastoreBackend, get_connection=noting("connection", "conn_id"), get_variable=noting("variable", "key")
    ):
        yield
