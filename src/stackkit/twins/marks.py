"""How a test twin is told from a production DAG. Its tag is only for people: anyone may use the same."""

from typing import Any

TWIN_TAG = "twin"
SUFFIX = "_test"  # Of twins and of test connections.
VERDICT = "twin_verdict"
ENVIRONMENT_VARIABLE = "STACKKIT_TWIN"  # Set for the processes that a twin's task starts.


def is_twin(dag: Any) -> bool:
    """For a parsed DAG or a serialised one. That of `stack run` has no verdict."""
    return dag.dag_id.endswith(SUFFIX) and (VERDICT in dag.task_dict or hasattr(dag, "twin_scope"))
