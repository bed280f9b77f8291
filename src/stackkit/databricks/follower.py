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
from airflow.sdk.exceptions import AirflowException, AirflowSkipException, AirflowTaskTimeout
from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

from stackkit.airflow_compat import databricks_provider, task_process
from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.progress import Progress, round_of
from stackkit.databricks.runs import Run, Watch, has_ended, has_failed, latest_attempts, result_of
from stackkit.databricks.trigger import RunTrigger


class _Stopped(BaseException):
    """Carries SIGTERM out of the signal handler, where Airflow cannot be asked anything."""


class RunFollower(databricks_provider.SharesItsHook, BaseOperator):
    """Goes before a provider's operator among the bases, and takes over its execution."""

    databricks_conn_id: str
    deferrable: bool
    polling_period_seconds: int
    wait_for_termination: bool

    reruns_failed_run = True
    _working = False

    def __init__(self, **kwargs: Any) -> None:
        # Without this, Airflow's metaclass puts BaseOperator's here and the provider's never runs.
        super().__init__(**kwargs)

    @cached_property
    def hook(self) -> WorkspaceHook:
        return WorkspaceHook(self.databricks_conn_id)

    def start(self, context: Context, token: str) -> int:
        """Ask for a run with this idempotency token, and return its id."""
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        self.hook.require_consent(self.dag)
        with self._stoppable(context):
            progress = self.begin(context)
            assert progress.watch
            limit = self.execution_timeout  # Airflow does not apply it while a task is deferred.
            progress.watch.deadline = time.time() + limit.total_seconds() if limit else None
            progress.save(context)
            return self._follow(context, progress)

    def look_again(self, context: Context, event: Any = None) -> Any:
        progress = Progress.load(context, self.hook.address)
        if progress is None:
            raise AirflowException(
                f"Connection {self.databricks_conn_id} was pointed at another workspace while this task "
                "waited. Clear the DAG run to start there."
            )
        with self._stoppable(context):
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

    def result(self, run: Run, subject: Run) -> Any:
        """The task's return value."""
        return None

    def _follow(self, context: Context, progress: Progress) -> Any:
        assert progress.watch
        watch = progress.watch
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
                return self._report(run, subject, page)
            run = self.hook.get_run(watch.run_id)

    def _wait(self, watch: Watch) -> None:
        if watch.deadline is not None and time.time() >= watch.deadline:
            raise AirflowTaskTimeout(f"Databricks run {watch.run_id} took over {self.execution_timeout}.")
        if self.deferrable:
            trigger = RunTrigger(self.databricks_conn_id, asdict(watch), self.polling_period_seconds)
            self.defer(trigger=trigger, method_name="look_again")
        time.sleep(self.polling_period_seconds)

    def _report(self, run: Run, subject: Run, page: str) -> Any:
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
        raise AirflowException(f"{name} ended as {result_of(subject)} on Databricks: {reason}. See {page}")

    def on_kill(self) -> None:
        if self._working:
            raise _Stopped

    @contextmanager
    def _stoppable(self, context: Context) -> Iterator[None]:
        self._working = True
        try:
            yield
        except AirflowTaskTimeout:
            self._working = False
            self._cancel(context)
            raise
        except _Stopped:
            self._working = False
            # A task that Airflow still takes for running lost its worker; its retry carries on.
            ti = context["ti"]
            map_index = -1 if ti.map_index is None else ti.map_index
            state = task_process.task_states(ti.dag_id, ti.run_id, [ti.task_id], map_index)[ti.task_id]
            if state != "running" or ti.try_number > ti.max_tries:
                self._cancel(context)
            raise AirflowException("The task was stopped while it followed its Databricks run.") from None
        finally:
            self._working = False

    def _cancel(self, context: Context) -> None:
        progress = Progress.load(context, self.hook.address)
        if progress is None or progress.watch is None:
            return
        subject = progress.watch.subject(self.hook.get_run(progress.watch.run_id))
        if not has_ended(subject):
            self.hook.cancel_run(subject["run_id"])
            self.log.info("Cancelled Databricks run %s.", subject["run_id"])
            progress.watch.spent = subject["run_id"]  # Cancelling takes a while; a retry must not join it.
            progress.save(context)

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
