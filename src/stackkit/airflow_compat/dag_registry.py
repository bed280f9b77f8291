"""Which of the DAGs in a file Airflow registers as that file's."""

import sys
from collections.abc import Callable
from typing import Any

from airflow.sdk import DAG
from airflow.sdk.definitions._internal.contextmanager import DagContext


class ImportedDag:
    """Takes the place of an imported DAG among a file's globals, where Airflow would find it again."""

    def __init__(self, dag: DAG) -> None:
        self.__wrapped__ = dag

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


def unwrap(dag: Any) -> Any:
    return dag.__wrapped__ if isinstance(dag, ImportedDag) else dag


def keep_registered_once(production: DAG, is_twin: Callable[[DAG], bool]) -> str:
    """Stop the file being parsed from registering the DAGs it imported. Returns production's file."""
    module = sys.modules.get(DagContext.current_autoregister_module_name or "")
    if module is None:
        return production.fileloc
    registered = DagContext.autoregistered_dags
    # A @dag function that is called again here makes a DAG that seems to be defined here.
    imported = vars(module).setdefault("__imported_dags__", {})
    imported.update({dag.dag_id: dag for dag, _ in registered if dag.fileloc != module.__file__})
    if production.fileloc != module.__file__:
        imported[production.dag_id] = production

    def is_imported(dag: DAG) -> bool:
        return not is_twin(dag) and (dag.dag_id in imported or dag.fileloc != module.__file__)

    kept = [entry for entry in registered if not is_imported(entry[0])]
    registered.clear()
    registered.update(kept)
    for name, value in list(vars(module).items()):
        if isinstance(value, DAG) and is_imported(value):
            setattr(module, name, ImportedDag(value))
    return imported.get(production.dag_id, production).fileloc
