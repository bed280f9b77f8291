"""The life of a task that starts a Databricks run: start it once, wait, report, cancel."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from typing import Any

from airflow.providers.databricks.operators.databricks import XCOM_RUN_ID_KEY, XCOM_RUN_PAGE_URL_KEY
from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    AirflowTaskTimeout,
    TaskDeferralError,
)
from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

from stackkit.airflow_compat import databricks_provider, task_process
from stackkit.databricks import unwatched
from stackkit.databricks.consent import require_consent
from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.progress import RETENTION, Progress, count_failure, round_of
from stackkit.databricks.runs import Run, Watch, has_ended, has_failed, latest_attempts, result_of
from stackkit.databricks.trigger import RunTrigger


class _Stopped(BaseException):
    """Carries SIGTERM out of the signal handler, where Airflow cannot be asked anything."""


def _map_index(context: Context) -> int:
    return -1 if (index := context["ti"].map_index) is None else index


class RunFollower(databricks_provider.SharesItsHook, BaseOperator):
    """Goes before a provider's operator among the bases, and takes over its execution."""

    databricks_conn_id: str
    deferrable: bool
    polling_period_seconds: int
    wait_for_termination: bool

    reruns_failed_run = True
    _working = False

    def __init__(self, *, max_reruns: int = 1, **kwargs: Any) -> None:
        """`retries` are for outages. Only `max_reruns` of them may follow a run that failed, and start a cluster."""
        super().__init__(**kwargs)
        self.max_reruns = max_reruns

    @cached_property
    def hook(self) -> WorkspaceHook:
        return WorkspaceHook(self.databricks_conn_id)

    def start(self, context: Context, token: str) -> int:
        """Ask for a run with this idempotency token, and return its id."""
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        require_consent(self.dag, self.hook)
        with self._stoppable(context):
            progress = self.begin(context)
            assert progress.watch
            limit = self.time_limit(progress.watch)
            progress.watch.deadline = time.time() + limit if limit else None
            progress.save(context)
            return self._follow(context, progress)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        with self._stoppable(context):  # Airflow also comes this way to raise the error of a trigger.
            return super().resume_execution(next_method, next_kwargs, context)

    def look_again(self, context: Context, event: Any = None) -> Any:
        progress = Progress.load(context, self.hook.address)
        if progress is None:
            raise AirflowException(
                f"Connection {self.databricks_conn_id} was pointed at another workspace while this task "
                "waited. Clear the DAG run to start there."
            )
        return self._follow(context, progress)

    def begin(self, context: Context) -> Progress:
        """Find the run that an earlier try started, or else start one."""
        progress = Progress.load(context, self.hook.address)
        cleared = progress is not None and progress.round != round_of(context)
        if progress and progress.watch:
            run = self.hook.find_run(progress.watch.run_id)
            if run and not has_ended(run) and (cleared or progress.watch.spent):
                self._cancel_and_wait(run["run_id"])
            elif run and not cleared and not (has_failed(run) and self.reruns_failed_run):
                self.log.info("Carrying on with Databricks run %s of an earlier try.", run["run_id"])
                progress.watch.spent = None
                return progress
        if progress is None or progress.watch or cleared:
            progress = Progress(self.hook.address, round_of(context), token=uuid.uuid4().hex)
            progress.save(context)
        progress.watch = Watch(self.start(context, progress.token))
        return progress

    def repair(self, context: Context, progress: Progress, run: Run) -> bool:
        """Called when the wait is over. True if something was started that needs another wait."""
        return False

    def time_limit(self, watch: Watch) -> float | None:
        """In seconds. Airflow does not apply `execution_timeout` while a task is deferred."""
        return self.execution_timeout.total_seconds() if self.execution_timeout else None

    def waiting_members(self) -> list[str]:
        """The tasks that wait for the run in place of this one."""
        return []

    def result(self, run: Run, subject: Run) -> Any:
        """The task's return value."""
        return None

    def _follow(self, context: Context, progress: Progress) -> Any:
        assert progress.watch
        watch = progress.watch
        self._note_open_run(context, watch)
        run = self.hook.get_run(watch.run_id)
        page = run["run_page_url"]
        self.log.info("Databricks run %s: %s", watch.run_id, page)
        context["ti"].xcom_push(XCOM_RUN_ID_KEY, watch.run_id)
        context["ti"].xcom_push(XCOM_RUN_PAGE_URL_KEY, page)
        while True:
            subject = watch.subject(run)
            if watch.task_key and progress.seen != subject["run_id"]:
                progress.seen = subject["run_id"]
                progress.save(context)
            if not self.wait_for_termination and not watch.needs_repair(run):
                return self.result(run, subject)
            if watch.is_waiting(run):
                self._wait(watch)
            elif not self.repair(context, progress, run):
                context["task_state_store"].delete(unwatched.KEY)
                return self._report(context, run, subject, page)
            elif watch.run_id != run["run_id"]:  # It has moved on to a new run.
                return self._follow(context, progress)
            run = self.hook.get_run(watch.run_id)

    def _note_open_run(self, context: Context, watch: Watch) -> None:
        if self.wait_for_termination or self.waiting_members():
            hook = self.hook
            conn_id, map_index = hook.databricks_conn.conn_id, _map_index(context)  # A twin's is the test one.
            note = unwatched.OpenRun(
                conn_id, hook.address, watch.run_id, watch.task_key, map_index, self.waiting_members()
            )
            context["task_state_store"].set(unwatched.KEY, asdict(note), retention=RETENTION)

    def _wait(self, watch: Watch) -> None:
        if watch.deadline is not None and time.time() >= watch.deadline:
            raise AirflowTaskTimeout(
                f"Databricks run {watch.run_id} took too long. Allow more time with execution_timeout."
            )
        if self.deferrable:
            trigger = RunTrigger(self.databricks_conn_id, asdict(watch), self.polling_period_seconds)
            self.defer(trigger=trigger, method_name="look_again")
        time.sleep(self.polling_period_seconds)

    def _report(self, context: Context, run: Run, subject: Run, page: str) -> Any:
        if result_of(subject) == "EXCLUDED":
            raise AirflowSkipException("Databricks left this task out: its trigger rule was not met.")
        if not has_failed(subject):
            return self.result(run, subject)
        reasons = [subject["state"].get("state_message")]
        for attempt in latest_attempts(run).values() if subject is run else [subject]:
            if result_of(attempt) == "FAILED":
                output = self.hook.get_run_output(attempt["run_id"])
                self.log.error("%s failed:\n%s", attempt["task_key"], output.get("error_trace", ""))
                reasons.append(output.get("error"))
        reason = "; ".join(dict.fromkeys(filter(None, reasons))) or "no reason given"
        name = subject.get("task_key", "The run")
        message = f"{name} ended as {result_of(subject)} on Databricks: {reason}. See {page}"
        if result_of(subject) in ("FAILED", "TIMEDOUT") and count_failure(context, subject["run_id"]) > self.max_reruns:
            raise AirflowFailException(message)
        raise AirflowException(message)

    def on_kill(self) -> None:
        if self._working:
            raise _Stopped

    @contextmanager
    def _stoppable(self, context: Context) -> Iterator[None]:
        self._working = True
        try:
            yield
        except AirflowTaskTimeout as error:
            self._working = False
            if (cancelled := self._cancel(context)) and count_failure(context, cancelled) > self.max_reruns:
                raise AirflowFailException(str(error)) from error
            raise
        except _Stopped:
            self._working = False
            # A task that Airflow still takes for running lost its worker; its retry carries on.
            ti = context["ti"]
            state = task_process.task_states(ti.dag_id, ti.run_id, [ti.task_id], _map_index(context))[ti.task_id]
            if state != "running" or ti.try_number > ti.max_tries:
                self._cancel(context)
            raise AirflowException("The task was stopped while it followed its Databricks run.") from None
        except TaskDeferralError:
            if context["ti"].try_number > context["ti"].max_tries:  # No retry will join the run.
                self._cancel(context)
            raise
        finally:
            self._working = False

    def _cancel(self, context: Context) -> int | None:
        """Returns the id of what was cancelled, if it was still going."""
        progress = Progress.load(context, self.hook.address)
        if progress is None or progress.watch is None:
            return None
        subject = progress.watch.subject(self.hook.get_run(progress.watch.run_id))
        if has_ended(subject):
            return None
        self.hook.cancel_run(subject["run_id"])
        self.log.info("Cancelled Databricks run %s.", subject["run_id"])
        progress.watch.spent = subject["run_id"]  # Cancelling takes a while; a retry must not join it.
        progress.save(context)
        return subject["run_id"]

    def _cancel_and_wait(self, run_id: int) -> None:
        """Two runs of one task would write to the same places."""
        self.log.info("Cancelling Databricks run %s, which an earlier try left behind.", run_id)
        self.hook.cancel_run(run_id)
        until_ended = Retrying(
            retry=retry_if_result(lambda run: not has_ended(run)),
            wait=wait_fixed(1),
            stop=stop_after_delay(300),
            retry_error_callback=lambda _: None,
        )
        if until_ended(self.hook.get_run, run_id) is None:
            raise AirflowException(f"Databricks run {run_id} does not stop. End it there, then clear this task.")
