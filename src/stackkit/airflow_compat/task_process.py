"""A running task's dealings with Airflow: its secrets backends, and its requests to its supervisor."""

from collections.abc import Callable
from typing import Any

from airflow.sdk import Connection
from airflow.sdk.configuration import get_custom_secret_backend
from airflow.sdk.execution_time import comms

# Kinds of request.
TRIGGER_DAG, SUCCEED, DEFER = comms.TriggerDagRun, comms.SucceedTask, comms.DeferTask
ASSET_WRITES = (
    comms.SetAssetStateStoreByName,
    comms.SetAssetStateStoreByUri,
    comms.DeleteAssetStateStoreByName,
    comms.DeleteAssetStateStoreByUri,
    comms.ClearAssetStateStoreByName,
    comms.ClearAssetStateStoreByUri,
)
ENDINGS = (
    comms.SucceedTask,
    comms.TaskState,
    comms.RetryTask,
    comms.RescheduleTask,
    comms.DeferTask,
    comms.AwaitInputTask,
)


def users_secrets_backend() -> Any:
    """The backend in `[secrets] backend`, set up as Airflow would on a worker, or None."""
    if backend := get_custom_secret_backend(worker_mode=False):
        backend._set_connection_class(Connection)
    return backend


def first_secrets_backend() -> Any:
    from airflow.sdk.execution_time.supervisor import ensure_secrets_backend_loaded

    return ensure_secrets_backend_loaded()[0]


class _VettedChannel:
    def __init__(self, channel: Any, vet: Callable[[Any], None]) -> None:
        self._channel, self._vet = channel, vet

    def send(self, msg: Any) -> Any:
        self._vet(msg)
        return self._channel.send(msg)

    async def asend(self, msg: Any) -> Any:
        self._vet(msg)
        return await self._channel.asend(msg)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)


def vet_requests(vet: Callable[[Any], None]) -> None:
    """Show `vet` every request of this task to its supervisor. Airflow has no hook for that."""
    from airflow.sdk.execution_time import task_runner

    channel: Any = _VettedChannel(task_runner.SUPERVISOR_COMMS, vet)
    task_runner.SUPERVISOR_COMMS = channel


def task_states(dag_id: str, run_id: str, task_ids: list[str], map_index: int = -1) -> dict[str, str | None]:
    """Airflow's present view of some tasks; works in a task and in a trigger."""
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    found = RuntimeTaskInstance.get_task_states(
        dag_id=dag_id, run_ids=[run_id], task_ids=task_ids, map_index=map_index
    ).get(run_id, {})
    suffix = f"_{map_index}" if map_index >= 0 else ""
    return {task_id: found.get(task_id + suffix) for task_id in task_ids}


def was_deferred(task: Any) -> bool:
    """Whether this try of a running task began in an earlier process."""
    from_server = getattr(task, "_ti_context_from_server", None)
    return bool(from_server and from_server.next_method)
