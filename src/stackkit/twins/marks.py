"""How a test twin is told from a production DAG. Its tag is only for people: anyone may use the same."""

from typing import Any

TWIN_TAG = "twin"
SUFFIX = "_test"  # Of twins and of test connections.
VERDICT = "twin_verdict"


def is_twin(dag: Any) -> bool:
    """For a parsed DAG or a serialised one."""
    return dag.dag_id.endswith(SUFFIX) and VERDICT in dag.task_dict
