"""Runs a twin's tasks one after another, and says what happens."""

import os
import pdb
from bdb import BdbQuit
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

from airflow.configuration import conf
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import BaseSensorOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout

from stackkit.airflow_compat import dag_copy
from stackkit.twins.guard import guard_process
from stackkit.twins.isolation import BACKEND, BACKEND_SETTING, OTHER_DAG, refuse_unless_redirected
from stackkit.twins.marks import SUFFIX
from stackkit.twins.scope import Scope
from stackops.airflow_compat.local_runs import Instance, LocalRun, throwaway_database
from stackops.airflow_compat.local_tasks import LocalWorker, Try
from stackops.errors import Problem
from stackops.run import choosing, finding, terminal
from stackops.run.borrowed import Borrowed
from stackops.run.triggers import Triggers

POKE_SECONDS = 3
GOOD = ("success", "skipped")
ENDED = (*GOOD, "failed", "upstream_failed", "removed")


@dataclass(frozen=True)
class Request:
    dag_id: str
    date: choosing.When = None
    task: str | None = None
    conf: Mapping[str, Any] = field(default_factory=dict)
    wait: float = 30  # For a sensor, in seconds.
    pdb: bool = False


@dataclass
class Result:
    """Each task goes by its id, and the copies of a mapped one by `task[0]`, `task[1]`..."""

    period: str
    states: dict[str, str] = field(default_factory=dict)
    returned: dict[str, Any] = field(default_factory=dict)
    errors: dict[str, BaseException] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(state in GOOD for state in self.states.values())


class Needed(BaseException):
    """A task asked for the result of one that was left out. No `except Exception` may hide that."""


def run(request: Request, borrowed: Borrowed) -> Result:
    folder = Path(conf.get_mandatory_value("core", "dags_folder"))
    settings = {BACKEND_SETTING: BACKEND, **borrowed.environment, **os.environ, "LOAD_TWINS": "true"}
    if request.pdb:
        settings["AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT"] = "0"
    wanted = [] if request.task is None else [request.task]
    while True:
        worker = LocalWorker(borrowed)
        with patch.dict(os.environ, settings), throwaway_database(), worker.answering():
            try:
                refuse_unless_redirected(Scope(request.dag_id))  # The top of a file may use a connection too.
            except AirflowFailException as refusal:
                raise Problem(str(refusal)) from None
            twin = finding.twin_of(request.dag_id, folder)
            try:
                with guard_process(Scope.of(twin)):
                    return Runner(twin, wanted, request, worker).run()
            except Needed as needed:
                print(f"It takes a result of {needed.args[0]}. Starting again, with that task too.")
                wanted.append(needed.args[0])


class Runner:
    def __init__(self, twin: Any, wanted: list[str], request: Request, worker: LocalWorker) -> None:
        self.twin, self.request, self.worker = twin, request, worker
        self.chosen = choosing.with_what_they_need(twin, wanted) if wanted else set(twin.task_ids)
        self.order = {task.task_id: place for place, task in enumerate(twin.topological_sort())}
        logical_date, label = choosing.period(twin, request.date, datetime.now(UTC))
        self.result = Result(label)
        for task in twin.tasks:
            self._adapt(task)
        try:
            self.local = LocalRun(twin, logical_date, dict(request.conf))
        except ValueError as error:
            raise Problem(f"Airflow refuses to start a run of {request.dag_id}: {error}") from None
        self.local.count_as_done(set(twin.task_ids) - self.chosen)
        self.triggers = Triggers()
        self.last_shown = ""
        worker.before_xcom_read = self._insist_on_chosen

    def run(self) -> Result:
        print(f"Running {self.request.dag_id} for {self.result.period}, cut off from production.")
        before: list[Instance] = []
        try:
            while (instances := self._schedule()) and not self.local.ended:
                if ready := self._next(instances):
                    self._run_task(ready)
                elif instances == before:
                    for instance, outcome in self.triggers.wait(0.5):
                        self.local.resume(instance, outcome)
                before = instances
        finally:
            for instance in self.triggers.waiting:  # A trigger cancels nothing while its task seems to go on.
                self.local.set_state(instance, "failed")
            self.triggers.close()
        returned = self.local.returned()
        for instance in instances:
            self.result.states[instance.name] = instance.state or "not run"
            if (key := (instance.task_id, instance.map_index)) in returned:
                self.result.returned[instance.name] = returned[key]
        self.result.errors = {
            name: error for name, error in self.result.errors.items() if self.result.states.get(name) == "failed"
        }
        return self.result

    def _adapt(self, task: Any) -> None:
        """Somebody is watching."""
        if _is(task, BaseSensorOperator):
            for name, longest in (("timeout", self.request.wait), ("poke_interval", POKE_SECONDS)):
                own = dag_copy.get_argument(task, name)
                dag_copy.set_argument(task, name, min(own, longest) if isinstance(own, int | float) else longest)
        if hasattr(task, "look_once"):
            task.look_once = True
        if self.request.pdb:
            dag_copy.set_argument(task, "execution_timeout", None)
        if task.task_id == self.request.task and not task.is_teardown:
            dag_copy.set_argument(task, "trigger_rule", "all_success")

    def _insist_on_chosen(self, dag_id: str, task_id: str) -> None:
        if dag_id == self.twin.dag_id and task_id in self.twin.task_dict and task_id not in self.chosen:
            raise Needed(task_id)

    def _schedule(self) -> list[Instance]:
        instances = [each for each in self.local.schedule() if each.task_id in self.chosen and each.state != "removed"]
        return sorted(instances, key=lambda each: (self.order[each.task_id], each.map_index))

    def _next(self, instances: list[Instance]) -> Instance | None:
        ready = [each for each in instances if each.state == "scheduled"]
        if self.request.task:  # The tasks that were left out no longer keep the others in order.
            open_ids = {each.task_id for each in instances if each.state not in ENDED}
            ready = [each for each in ready if not open_ids & self._task(each).get_flat_relative_ids(upstream=True)]
        # A sensor goes last, since it may be waiting for what another task writes.
        return min(ready, key=lambda each: _is(self._task(each), BaseSensorOperator), default=None)

    def _task(self, instance: Instance) -> Any:
        return self.twin.task_dict[instance.task_id]

    def _run_task(self, instance: Instance) -> None:
        task = self._task(instance)
        heading = instance.name + (f", try {instance.try_number}" if instance.try_number > 1 else "")
        if heading != self.last_shown:
            print(f"\n== {heading}")
            self.last_shown = heading
        if note := self._in_place_of(task):
            print(note)
            self.result.notes.append(note)
            self.local.set_state(instance, "success")
            return
        self.local.set_state(instance, "queued")
        done = self.worker.run(instance, task, lambda failed: self._on_error(instance, failed))
        if done.deferral:
            limits = [done.deferral.timeout.total_seconds()] if done.deferral.timeout else []
            # A little longer, for a trigger that keeps the time itself and has more to say.
            limits += [self.request.wait + 1] if _is(task, BaseSensorOperator) else []
            self.triggers.start(instance, done.deferral, min(limits, default=None))
        elif done.state == "awaiting_input":
            self.result.errors[instance.name] = error = Problem(
                "It waits for an answer in the UI, which this run lacks."
            )
            print(error)
            self.local.set_state(instance, "failed")

    def _in_place_of(self, task: Any) -> str | None:
        """No other DAG runs here."""
        if not _is(task, (ExternalTaskSensor, TriggerDagRunOperator)):
            return None
        argument = next(name for kind, name in OTHER_DAG.items() if _is(task, kind))
        other = dag_copy.get_argument(task, argument)
        other = other.removesuffix(SUFFIX) if isinstance(other, str) else "another DAG"
        if _is(task, TriggerDagRunOperator):
            return f"{task.task_id} did not start {other}."
        date = self.result.period.replace(" ", "T")
        return (
            f"{task.task_id} did not wait. What {other} made is read from the scratch warehouse. "
            f"Fill that for each period that this run reads, as in: scripts/stack run {other} --date {date}"
        )

    def _on_error(self, instance: Instance, failed: Try) -> None:
        error = failed.error
        assert error
        if isinstance(error, KeyboardInterrupt | BdbQuit | Needed):
            if hasattr(failed.task, "on_kill"):
                failed.task.on_kill()
            raise error
        earlier = self.result.errors.get(instance.name)
        self.result.errors[instance.name] = error
        if repr(earlier) == repr(error):
            print("The same error again.")
            return
        print(terminal.traceback_of(error))
        if isinstance(error, AirflowSensorTimeout):
            print(f"A sensor gets at most {self.request.wait:g} s here. For more: --wait SECONDS")
        if self.request.pdb:
            _post_mortem(error)


def _post_mortem(error: BaseException) -> None:
    print("This is where it was raised. `c` goes on with the run, and `q` ends it.")
    debugger = _Debugger(nosigint=True)
    debugger.reset()
    debugger.interaction(None, error.__traceback__)
    if not debugger.continued:
        raise BdbQuit


class _Debugger(pdb.Pdb):
    continued = False

    def set_continue(self) -> None:
        self.continued = True


def _is(task: Any, kind: type | tuple[type, ...]) -> bool:
    return issubclass(task.operator_class, kind)
