"""`wait_for`: one line that links a DAG to another."""

import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout, AirflowSkipException

from stackkit.links import client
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
    offset: timedelta = timedelta(),
    timeout: timedelta | float = timedelta(hours=12),
    follow: bool = True,
    **options: Any,
) -> LinkSensor:
    """A task that waits for the runs of `dag_id` that cover this run's period, or for parts of them.

    `offset=timedelta(days=-1)` waits for the day before. With `follow`, this run is repeated
    whenever one of those runs is. Other options go to the sensor.
    """
    if set_by_us := {"execution_delta", "execution_date_fn", "allowed_states", "failed_states"} & set(options):
        raise TypeError(f"wait_for works out {', '.join(sorted(set_by_us))} itself. To shift it, use offset=.")
    defaults = {"task_id": f"wait_for_{dag_id}", "retries": 3, "retry_delay": timedelta(seconds=30)}
    return LinkSensor(
        external_dag_id=dag_id,
        external_task_ids=[tasks] if isinstance(tasks, str) else sorted(tasks),
        external_task_group_id=group,
        link_options={"offset_seconds": offset.total_seconds(), "follow": follow},
        timeout=timeout,
        **defaults | options,
    )
