"""Less work for two of Airflow's loops while they have nothing to do. Neither has a setting for it."""

from typing import Any

from airflow import settings

PARSER_REST = 1.5  # Seconds. Airflow would make two rounds a second.


def rest_the_dag_processor() -> None:
    from airflow.dag_processing.manager import DagFileProcessorManager

    wait = DagFileProcessorManager._service_processor_sockets

    def wait_longer_when_idle(manager: Any, timeout: float | None = 1.0) -> None:
        wait(manager, timeout if manager._processors or manager._file_queue else PARSER_REST)

    DagFileProcessorManager._service_processor_sockets = wait_longer_when_idle  # type: ignore[method-assign,assignment]


def rest_the_triggerer() -> None:
    """Each second it would assign, load and clean up triggers, also when there is none."""
    from airflow.jobs.triggerer_job_runner import TriggerRunnerSupervisor

    load, clean = TriggerRunnerSupervisor.load_triggers, TriggerRunnerSupervisor.clean_unused
    in_use = True

    def load_if_any(supervisor: Any) -> None:
        nonlocal in_use
        if in_use := bool(supervisor.running_triggers) or _has_triggers():
            load(supervisor)

    def clean_if_any(supervisor: Any) -> None:
        if in_use:
            clean(supervisor)

    TriggerRunnerSupervisor.load_triggers = load_if_any  # type: ignore[method-assign,assignment]
    TriggerRunnerSupervisor.clean_unused = clean_if_any  # type: ignore[method-assign,assignment]


def _has_triggers() -> bool:
    assert settings.engine
    with settings.engine.connect() as database:
        return database.exec_driver_sql("SELECT 1 FROM trigger LIMIT 1").first() is not None
