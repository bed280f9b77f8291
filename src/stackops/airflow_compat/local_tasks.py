"""Runs tasks in this process, where a debugger can reach them, against the database that Airflow is pointed at."""

import itertools
import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol
from unittest.mock import patch
from uuid import UUID, uuid4

import attrs
import psutil
import structlog
import svcs
from airflow.api_fastapi.common.dagbag import create_dag_bag
from airflow.api_fastapi.execution_api.app import InProcessExecutionAPI
from airflow.api_fastapi.execution_api.datamodels.token import TIClaims, TIToken
from airflow.api_fastapi.execution_api.routes import execution_api_router
from airflow.api_fastapi.execution_api.security import require_auth
from airflow.sdk._shared.secrets_masker import _secrets_masker
from airflow.sdk.api.client import ServerResponseError
from airflow.sdk.api.datamodels._generated import TaskInstance
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import comms, task_runner
from airflow.sdk.execution_time.context import set_current_context
from airflow.sdk.execution_time.supervisor import ActivitySubprocess, InProcessTestSupervisor, set_supervisor_comms
from fastapi import FastAPI

from stackops.airflow_compat.local_runs import Instance

XCOM_READS = (comms.GetXCom, comms.GetXComCount, comms.GetXComSequenceItem, comms.GetXComSequenceSlice)
log = structlog.get_logger(logger_name="task")
_own_requests = itertools.count(-1, -1)  # Those of a child process, such as a virtualenv's, count upwards.


class Secrets(Protocol):
    @property
    def variables(self) -> Mapping[str, str]: ...

    def connection(self, conn_id: str) -> dict[str, Any] | None: ...


@dataclass(frozen=True)
class Deferral:
    classpath: str
    arguments: Any  # Serialised.
    timeout: timedelta | None


@dataclass(frozen=True)
class Try:
    state: str
    task: Any  # As it ran: unmapped, and with its templates rendered.
    error: BaseException | None
    deferral: Deferral | None


class LocalWorker:
    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self.before_xcom_read: Callable[[str, str], None] = lambda dag_id, task_id: None
        self._client = InProcessTestSupervisor._Client(
            base_url=None, token="", dry_run=True, transport=InProcessExecutionAPI(_execution_api()).transport
        )
        self._client.base_url = "http://in-process.invalid./"

    @contextmanager
    def answering(self, instance_id: UUID | None = None) -> Iterator["_Supervisor"]:
        """Meanwhile any code finds connections and Variables as a task does, also the top of a DAG file."""
        supervisor = _Supervisor(
            id=instance_id or uuid4(),
            pid=os.getpid(),
            process=psutil.Process(),
            process_log=log,
            client=self._client,
            worker=self,
        )
        with set_supervisor_comms(supervisor):
            yield supervisor

    def run(self, instance: Instance, task: Any, on_error: Callable[[Try], None]) -> Try:
        """One try of a queued task. During `on_error` the task's context is still the current one."""
        task_runner._register_deserialization_allowed_classes(task.dag, log)
        with _process_kept(), self.answering(instance.id) as supervisor, supervisor._setup_subprocess_socket():
            supervisor.ti = known = as_airflows(instance)  # type: ignore[assignment]
            started = datetime.now(UTC)
            details = self._client.task_instances.start(instance.id, os.getpid(), started)
            ti = task_runner.RuntimeTaskInstance.model_construct(
                **known.model_dump(exclude_unset=True),
                task=task,
                _ti_context_from_server=details,
                max_tries=details.max_tries,
                start_date=started,
                state="running",
            )
            context = ti.get_template_context()
            state, last, error = task_runner.run(ti, context, log)
            deferral = None
            if isinstance(last, comms.DeferTask):
                deferral = Deferral(last.classpath, last.trigger_kwargs, last.trigger_timeout)
            done = Try(state.value, ti.task, error, deferral)
            if error:
                with set_current_context(context):
                    on_error(done)
            context["exception"] = error
            task_runner.finalize(ti, state, context, log, error)
            supervisor.update_task_state_if_needed()
        return done


def as_airflows(instance: Instance) -> TaskInstance:
    return TaskInstance(**{name: value for name, value in vars(instance).items() if name != "state"})


@contextmanager
def _process_kept() -> Iterator[None]:
    """On a worker each task has a process of its own, and may leave it as it likes."""
    folder, on_terminate = os.open(".", os.O_RDONLY), signal.getsignal(signal.SIGTERM)
    try:
        with patch.dict(os.environ):
            yield
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
        os.chdir(folder)
        os.close(folder)


def _execution_api() -> FastAPI:
    """The newest version alone. Airflow's own app spends six seconds on generating the earlier ones."""
    app = FastAPI()
    app.include_router(execution_api_router)
    app.state.svcs_registry, app.state.dag_bag = svcs.Registry(), create_dag_bag()
    app.dependency_overrides[require_auth] = lambda: TIToken(id=uuid4(), claims=TIClaims(scope="execution"))
    return app


@attrs.define(kw_only=True)
class _Supervisor(InProcessTestSupervisor):
    """Is also the task's end of the channel. Airflow's serves neither threads, coroutines nor child processes."""

    worker: LocalWorker
    replies: dict[int, Any] = attrs.field(factory=dict)

    def send(self, msg: Any) -> Any:
        if isinstance(msg, XCOM_READS):
            self.worker.before_xcom_read(msg.dag_id, msg.task_id)
        try:
            self._handle_request(msg, log, request_id := next(_own_requests))
        except ServerResponseError as error:
            detail = {"status_code": error.response.status_code, "message": str(error), "detail": error.detail}
            raise AirflowRuntimeError(comms.ErrorResponse(error=ErrorType.API_SERVER_ERROR, detail=detail)) from None
        return self.replies.pop(request_id)

    async def asend(self, msg: Any) -> Any:
        return self.send(msg)

    def send_msg(self, msg: Any, request_id: int, error: Any = None, **options: Any) -> None:
        if request_id < 0:
            self.replies[request_id] = msg
        else:
            ActivitySubprocess.send_msg(self, msg, request_id, error, **options)

    def _handle_request(self, msg: Any, log: Any, req_id: int) -> None:
        secrets = self.worker.secrets
        reply: Any = None
        if isinstance(msg, comms.MaskSecret):
            _secrets_masker().add_mask(msg.value, msg.name)
        elif isinstance(msg, comms.GetConnection):
            if fields := secrets.connection(msg.conn_id):
                reply = comms.ConnectionResult(conn_id=msg.conn_id, **fields)
            else:
                reply = comms.ErrorResponse(error=ErrorType.CONNECTION_NOT_FOUND, detail={"conn_id": msg.conn_id})
        elif isinstance(msg, comms.GetVariable):
            if msg.key in secrets.variables:
                reply = comms.VariableResult(key=msg.key, value=secrets.variables[msg.key])
            else:
                reply = comms.ErrorResponse(error=ErrorType.VARIABLE_NOT_FOUND, detail={"key": msg.key})
        elif isinstance(msg, comms.GetVariableKeys):
            keys = sorted(key for key in secrets.variables if key.startswith(msg.prefix or ""))
            reply = comms.VariableKeysResult(keys=keys[msg.offset :][: msg.limit], total_entries=len(keys))
        else:
            return ActivitySubprocess._handle_request(self, msg, log, req_id)
        return self.send_msg(reply, req_id, by_alias=True)
