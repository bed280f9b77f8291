"""The parts of Airflow that it loads on first use, loaded now."""

from functools import cache
from importlib import import_module

from airflow import plugins_manager
from airflow.sdk.listener import get_listener_manager
from airflow.sdk.providers_manager_runtime import ProvidersManagerTaskRuntime


def load_parser() -> None:
    for name in ("airflow.sdk.definitions.decorators", "airflow.sdk.execution_time.task_runner"):
        import_module(name)
    providers = ProvidersManagerTaskRuntime()
    providers.initialize_providers_taskflow_decorator()
    providers.initialize_providers_asset_uri_resources()
    plugins_manager.get_timetables_plugins()  # Loads every plugin, the providers' too.


def load_task_runner() -> None:
    for name in (
        "airflow.dag_processing.bundles.local",
        "airflow.dag_processing.dagbag",
        "airflow.sdk.execution_time.cache",
        "airflow.sdk.execution_time.supervisor",
        "airflow.sdk.lineage",
    ):
        import_module(name)
    ProvidersManagerTaskRuntime().initialize_providers_hooks()
    get_listener_manager()
    _build_decoders_once()


def _build_decoders_once() -> None:
    """Each task would build the same ones again: two for its messages, and one for each templated field."""
    from airflow.sdk.execution_time import comms, task_runner
    from pydantic import JsonValue, TypeAdapter

    once = cache(TypeAdapter)
    comms.TypeAdapter = task_runner.TypeAdapter = once  # type: ignore[assignment,misc]
    once(comms.ToTask)
    once(JsonValue)
