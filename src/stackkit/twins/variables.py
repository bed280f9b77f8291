"""Stops a twin from changing Variables, wherever its code runs: in a task, a macro, a trigger or a child process."""

from functools import cache
from typing import Any

from airflow.sdk import Variable
from airflow.sdk.exceptions import AirflowFailException

from stackkit.twins.scope import current_scope


@cache
def refuse_writes_by_twins() -> None:
    """Airflow has no hook for this. Production's writes in the same process pass."""
    for name in ("set", "delete", "aset", "adelete"):
        if hasattr(Variable, name):
            setattr(Variable, name, staticmethod(_guarded(getattr(Variable, name))))


def _guarded(write: Any) -> Any:
    def unless_in_a_twin(key: str, *args: Any, **options: Any) -> Any:
        if scope := current_scope():
            raise AirflowFailException(
                f"{scope.dag_id} may not change the Variable {key!r}, which production reads too. "
                "Keep such state behind a connection, or in an XCom."
            )
        return write(key, *args, **options)

    return unless_in_a_twin
