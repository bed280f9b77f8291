"""`wait_for`: one line that links a DAG to another."""

import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout, AirflowSkipException

from stackkit.links import client, windows
from stackkit.links.link import Link, Verdict
from stackkit.links.trigger import LinkTrigger


class LinkSensor(ExternalTaskSensor):
    template_fields = [*ExternalTaskSensor.template_fields, "link_options"]  # noqa: RUF012

    def __init__(self, *, link_options: dict[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self.link_options = link_options  # A template field, because those reach the metadata database.

    def execute(self, context: Any) -> None:
        link, task = Link.of_task(self), context["ti"]
        assert link
        question = {
            "dag_id": task.dag_id,
            "run_id": task.run_id,
            "task_id": task.task_id,
            "link": link.to_json(),
        }
        answer = client.look(question)
        if answer["verdict"] == Verdict.WAITING and time.time() < (deadline := self._deadline(context)):
            self.log.info("%s", answer["message"])
            trigger = LinkTrigger(question | {"seen": answer["message"]}, deadline)
            self.defer(trigger=trigger, method_name="execute_complete")
        self.execute_complete(context, answer)

    def execute_complete(self, context: Any, event: dict[str, Any] | None = None) -> None:
        assert event
        verdict, message = event["verdict"], event["message"]
        if verdict == Verdict.PASSED:
            self.log.info("%s", message)
        elif verdict == Verdict.SKIPPED or (self.soft_fail and verdict != Verdict.BROKEN):
            raise AirflowSkipException(message)
        elif verdict == Verdict.WAITING:
            raise AirflowSensorTimeout(f"Gave up after {timedelta(seconds=self.timeout)}. {message}")
        else:
            raise AirflowFailException(message)

    def _deadline(self, context: Any) -> float:
        # A Clear raises max_tries and a retry does not, so only a Clear starts the clock again.
        store, key = context["task_state_store"], f"deadline-{context['ti'].max_tries}"
        if (deadline := store.get(key)) is None:
            store.set(key, deadline := time.time() + self.timeout)
        return deadline


def wait_for(
    dag_id: str,
    tasks: str | Iterable[str] = (),
    *,
    group: str | None = None,
    window: windows.Window = None,
    offset: timedelta = timedelta(),
    allow_gaps: bool = False,
    follow: bool | timedelta = True,
    timeout: timedelta | float = timedelta(hours=12),
    **options: Any,
) -> LinkSensor:
    """A task that waits for the periods of another DAG that this run reads.

    Args:
        dag_id: The upstream DAG. It may be this DAG itself, with a negative `offset` or a `window`.
        tasks: Wait only for these tasks of it.
        group: Wait only for this task group of it.
        window: How far back the run reads: a `timedelta` that ends with this period; "week", "month", "quarter"
            or "year" to date; or "all". Without it, the run reads its own period.
        offset: Shifts what is read: `timedelta(days=-1)` is the day before.
        allow_gaps: Go on without earlier periods that failed or have no run. The period then shows as incomplete.
        follow: Whether this run is repeated when something that it read runs again. With a `timedelta`, only
            if its period ended no longer ago than that.
        timeout: How long to wait.
        **options: Go to the sensor, such as `task_id`.
    """
    if set_by_us := {"execution_delta", "execution_date_fn", "allowed_states", "failed_states"} & set(options):
        raise TypeError(f"wait_for works out {', '.join(sorted(set_by_us))} itself. To shift it, use offset=.")
    if not isinstance(follow, bool | timedelta) or (isinstance(follow, timedelta) and follow <= timedelta()):
        raise ValueError(f"follow is {follow!r}. Give True, False, or how far back: follow=timedelta(days=90).")
    defaults = {"task_id": f"wait_for_{dag_id}", "retries": 3, "retry_delay": timedelta(seconds=30)}
    return LinkSensor(
        external_dag_id=dag_id,
        external_task_ids=[tasks] if isinstance(tasks, str) else sorted(tasks),
        external_task_group_id=group,
        link_options={
            "offset_seconds": offset.total_seconds(),
            "window": windows.encode(window),
            "allow_gaps": bool(allow_gaps),
            "follow": bool(follow),
            "follow_seconds": follow.total_seconds() if isinstance(follow, timedelta) else None,
        },
        timeout=timeout,
        **defaults | options,
    )
