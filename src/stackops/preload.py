"""Does once, before the fork, what every task or DAG parser would otherwise do for itself."""

import gc
import pkgutil
from contextlib import suppress
from importlib import import_module

import chardet
import jinja2

import stackkit
from stackkit.settings import SettingError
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
REHEARSALS = 3


def _rehearse() -> None:
    """Python fills caches, and rewrites code, as it runs it. In a child, each such write first copies a page."""
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.sdk import DAG, task

    source = stackkit.Source("any", "/%Y-%m-%d.csv", [stackkit.Column("A", "a")], table="any", partition="day")
    with DAG("plain"):
        PythonOperator(task_id="first", python_callable=_rehearse) >> task(_rehearse)()
    with DAG("daily", **stackkit.daily(first_day="2020-01-01")):
        stackkit.wait_for("plain") >> source.wait() >> source.load() >> source.check()


def preload_for_parsing() -> None:
    for name in COMMON_IN_DAGS:
        import_module(name)
    for name in stackkit._MODULES:  # Each is imported on first use.
        getattr(stackkit, name)
    preloading.load_parser()
    with suppress(SettingError):  # It shows as the import error of each DAG that needs the setting.
        for _ in range(REHEARSALS):
            _rehearse()
    gc.freeze()  # The collector would otherwise touch, and so copy, these pages in each child.


def preload_for_tasks() -> None:
    from stackkit.intake.reading import text

    for module in pkgutil.walk_packages(stackkit.__path__, "stackkit."):
        if not module.name.endswith((".__main__", ".s3")):  # boto3 is heavy, and few use it.
            import_module(module.name)
    for name in ("pandas", "pyarrow.pandas_compat"):  # pyarrow imports them on first use.
        import_module(name)
    import_module("cffi.api").FFI()  # Celery needs one in each slot's process, and the first imports a C parser.
    watch_connections()
    preloading.load_task_runner()
    # Unpacks its models, which takes longer than loading a small file.
    chardet.detect(b"text", include_encodings=text.UNICODE, no_match_encoding=None)
    jinja2.Template("{{ text }}")  # Builds the lexer.
    preload_for_parsing()
