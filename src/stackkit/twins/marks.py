"""How a test twin is told from a production DAG."""

from typing import Any

TWIN_TAG = "twin"


def is_twin(dag: Any) -> bool:
    return TWIN_TAG in (dag.tags or ())
