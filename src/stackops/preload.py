"""Does once, before the fork, what every task or DAG parser would otherwise do for itself."""

import gc
import pkgutil
from importlib import import_module

import chardet
import jinja2

import stackkit
from stackkit.twins.environment import watch_connections
from stackops.airflow_compat import preloading

COMMON_IN_DAGS = [
    "airflow.providers.common.sql.operators.sql",
    "airflow.providers.postgres.hooks.postgres",
    "airflow.providers.standard.decorators.python",
    "airflow.providers.standard.operators.bash",
    "airflow.providers.standard.operators.empty",
    "stackkit.databricks",
    "stackkit.fingerprints",
]


def preload_for_parsing() -> None:
    for name in COMMON_IN_DAGS:
        import_module(name)
    for name in stackkit._MODULES:  # Each is imported on first use.
        getattr(stackkit, name)
    preloading.load_parser()
    gc.freeze()  # The collector would otherwise touch, and so copy, these pages in each child.


def preload_for_tasks() -> None:
    for module in pkgutil.walk_packages(stackkit.__path__, "stackkit."):
        if not module.name.endswith((".__main__", ".s3")):  # boto3 is heavy, and few use it.
            import_module(module.name)
    import_module("pandas")  # pyarrow imports it on first use.
    watch_connections()
    preloading.load_task_runner()
    chardet.detect(b"text")  # Unpacks its models, which takes longer than loading a small file.
    jinja2.Template("{{ text }}")  # Builds the lexer.
    preload_for_parsing()
