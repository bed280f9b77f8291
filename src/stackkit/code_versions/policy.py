"""Gives each DAG its fingerprint. Airflow imports this file while it starts, so most imports must wait."""

import logging
from typing import Any

from airflow.policies import hookimpl

from stackkit.code_versions import KEY

log = logging.getLogger(__name__)


@hookimpl
def dag_policy(dag: Any) -> None:
    from airflow.sdk import get_parsing_context

    from stackkit.fingerprints import fingerprint
    from stackkit.twins.marks import is_twin

    context = get_parsing_context()
    if is_twin(dag) or context.dag_id not in (None, dag.dag_id):
        return
    try:
        # The tasks have taken their defaults already. This only travels with the serialised DAG.
        dag.default_args = {**dag.default_args, KEY: fingerprint(dag)}
    except Exception:  # It must not keep the DAG from running.
        log.exception("Could not work out which files %s uses.", dag.dag_id)
