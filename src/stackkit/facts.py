"""What a task says of its period: rows, a total, a digest of its output. The Pipelines page shows it."""

import hashlib
import json
import math
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

KEY = "stackkit_facts"  # Of the task's XCom.
MOST_FACTS, LONGEST_NAME, LONGEST_VALUE = 20, 40, 500
# A number that a float would round is kept as text.
EXACT_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+|-?[1-9][0-9]{15,}")

Fact = bool | int | float | str

_merging = threading.Lock()
_noted = SimpleNamespace(task=None, facts={})  # Of the task that this process runs.


def record(**facts: Any) -> None:
    """Note facts of this task's period, as in `record(rows=3108, total=Decimal("58635.56"))`.

    Give up to 20, under any names: numbers, texts of up to 500 characters, dates or booleans. `None` is left out.
    A later call adds to the earlier ones. Outside a task the values are checked, and nothing is kept.

    `digest` is a text that changes whenever anything that the task wrote does: see `stackkit.digest`. If a run that
    was repeated by itself leaves the same digest in each task, nothing downstream is run for it.
    """
    from airflow.sdk import get_current_context

    from stackkit.airflow_compat.task_process import was_deferred

    new = _merged({}, {name: _checked(name, value) for name, value in facts.items() if value is not None})
    try:
        task = get_current_context()["ti"]
    except RuntimeError:
        return
    with _merging:
        if _noted.task is not task:
            earlier = was_deferred(task) and task.xcom_pull(task.task_id, key=KEY, map_indexes=task.map_index)
            _noted.task, _noted.facts = task, earlier or {}
        _noted.facts = _merged(_noted.facts, new)
        task.xcom_push(KEY, _noted.facts)


def digest(rows: Iterable[Any]) -> str:
    """A short text that changes with any value in the rows, but not with their order.

    Give it a cursor, as in `digest(connection.execute("SELECT ..."))`, or any tuples, lists or dicts.
    """
    if getattr(rows, "rownumber", None):
        raise ValueError("Rows have been fetched from this cursor already. Give stackkit.digest the fetched rows.")
    total = 0
    for row in rows:
        if isinstance(row, str | bytes) or not isinstance(row, Sequence | Mapping):
            raise TypeError(
                f"stackkit.digest takes rows, each a tuple, a list or a dict, and got {type(row).__name__}. "
                "For a DataFrame, give it frame.itertuples(index=False)."
            )
        total += int.from_bytes(hashlib.sha256(json.dumps(_spelled(row)).encode()).digest())
    return f"{total % 2**128:032x}"


def number(fact: Fact) -> int | float | Decimal | None:
    """The number that a recorded fact is, if it is one."""
    if isinstance(fact, str):
        return Decimal(fact) if EXACT_NUMBER.fullmatch(fact) else None
    return None if isinstance(fact, bool) else fact


def _merged(earlier: dict[str, Fact], new: dict[str, Fact]) -> dict[str, Fact]:
    facts = earlier | new
    if "digest" in earlier and "digest" in new:  # Each may stand for a part of what the task wrote.
        facts["digest"] = digest([(earlier["digest"], new["digest"])])
    if len(facts) > MOST_FACTS:
        raise ValueError(f"A task can record {MOST_FACTS} facts, and this one has {len(facts)}. Use a table for more.")
    return facts


def _checked(name: str, value: Any) -> Fact:
    if not name.isidentifier() or name.startswith("_") or len(name) > LONGEST_NAME:
        raise ValueError(
            f"{name!r} cannot name a fact. Use up to {LONGEST_NAME} letters, digits and _, a letter first."
        )
    if name == "digest" and not (isinstance(value, str) and value):
        raise TypeError(f"digest must be a text, not {value!r:.60}. Make one with stackkit.digest(rows).")
    fact = _as_json(name, value)
    if isinstance(fact, str) and len(fact) > LONGEST_VALUE:
        raise ValueError(f"The fact {name} has {len(fact):,} characters. It may have {LONGEST_VALUE}.")
    if isinstance(fact, str) and re.search("[\0\ud800-\udfff]", fact):
        raise ValueError(f"The fact {name} holds a character that Postgres cannot store: {fact!a:.60}.")
    return fact


def _as_json(name: str, value: Any) -> Fact:
    if isinstance(value, bool):
        return value
    if isinstance(value, Real | Decimal) and not math.isfinite(value):
        raise ValueError(f"The fact {name} is {value}. Give a finite number, or None to leave it out.")
    if isinstance(value, Integral | Decimal):
        digits = format(value, "f") if isinstance(value, Decimal) else str(int(value))
        return digits if EXACT_NUMBER.fullmatch(digits) else int(digits)
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | PurePath):
        return str(value)
    raise TypeError(f"The fact {name} is of type {type(value).__name__}. Give a number, a text, a date or a boolean.")


def _spelled(value: Any) -> Any:
    """Only kinds whose text tells all of the value: that of an array, say, leaves out its middle."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return {"bytes": value.hex()}
    if isinstance(value, Mapping):
        return {"mapping": sorted(json.dumps(_spelled(item)) for item in value.items())}
    if isinstance(value, Sequence):
        return [_spelled(each) for each in value]
    if isinstance(value, Decimal | Integral | date | time | timedelta | UUID):
        return {type(value).__name__: str(value)}
    raise TypeError(f"stackkit.digest cannot read a value of type {type(value).__name__}. Cast its column to text.")
