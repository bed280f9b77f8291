"""What tasks have recorded of their period with `stackkit.record`."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from hashlib import sha256
from typing import Any

from stackkit.facts import number

Facts = Mapping[str, Any]


def figures(facts: Facts) -> dict[str, Decimal]:
    """Those that can be added up and drawn."""
    numbers = {name: number(value) for name, value in facts.items() if name != "digest"}
    return {name: Decimal(str(value)) for name, value in numbers.items() if isinstance(value, int | float | Decimal)}


def of_task(instances: Sequence[Any]) -> Facts:
    """From the XComs of a task's successful instances, of which a mapped task has several."""
    each = [facts if isinstance(facts, dict) else {} for facts in instances]
    if len(each) == 1:
        return each[0]
    found: dict[str, Any] = {}
    numbers = [figures(facts) for facts in each]
    for name in {name for facts in each for name in facts}:
        values = [facts.get(name) for facts in each]
        parts = [its[name] for its in numbers if name in its]
        if name == "digest":
            if None not in values:
                found[name] = sha256(repr(values).encode()).hexdigest()[:32]
        elif len(parts) == len(values) - values.count(None):
            total = sum(parts, Decimal())
            found[name] = int(total) if all(type(value) is int for value in values if value) else format(total, "f")
        elif values.count(values[0]) == len(values):
            found[name] = values[0]
    return found
