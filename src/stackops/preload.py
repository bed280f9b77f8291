"""Does once, before the fork, what every task or DAG parser would otherwise do for itself."""

import gc
from importlib import import_module

import chardet
import jinja2
from airflow import plugins_manager
from airflow.sdk.listener import get_listener_manager
from airflow.sdk.providers_manager_runtime import ProvidersManagerTaskRuntime

FOR_PARSING = [
    "airflow.providers.common.sql.operators.sql",
    "airflow.providers.postgres.hooks.postgres",
    "airflow.providers.standard.decorators.python",
    "airflow.providers.standard.operators.bash",
    "airflow.providers.standard.operators.empty",
    "airflow.sdk.definitions.decorators",
    "airflow.sdk.execution_time.task_runner",
    "stackkit.alerts.deadline",
    "stackkit.alerts.failure",
    "stackkit.databricks",
    "stackkit.intake.operators",
    "stackkit.intake.sensor",
    "stackkit.intake.source",
    "stackkit.links.sensor",
    "stackkit.schedules",
    "stackkit.twins.create",
]
FOR_TASKS = [
    "airflow.dag_processing.dagbag",
    "airflow.sdk.execution_time.cache",
    "airflow.sdk.execution_time.supervisor",
    "airflow.sdk.lineage",
    "pandas",  # pyarrow imports it on first use.
    "stackkit.intake.load",
    "stackkit.intake.reading.postgres",
    "stackkit.intake.reading.reader",
    "stackkit.twins.secrets",
]


def preload_for_parsing() -> None:
    for name in FOR_PARSING:
        import_module(name)
    providers = ProvidersManagerTaskRuntime()
    providers.initialize_providers_taskflow_decorator()
    providers.initialize_providers_asset_uri_resources()
    plugins_manager.get_timetables_plugins()  # Loads every plugin, the providers' too.
    gc.freeze()  # The collector would otherwise touch, and so copy, these pages in each child.


def preload_for_tasks() -> None:
    for name in FOR_TASKS:
        import_module(name)
    ProvidersManagerTaskRuntime().initialize_providers_hooks()
    get_listener_manager()
    chardet.detect(b"text")  # Unpacks its models, which takes longer than loading a small file.
    jinja2.Template("{{ text }}")  # Builds the lexer.
    preload_for_parsing()
