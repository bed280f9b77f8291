"""Tasks on a queue that no worker takes from."""

from collections.abc import Iterator
from typing import Any

import redis
from airflow.configuration import conf

from stackops.celery import roster
from stackops.check.findings import Finding, Unchecked
from stackops.check.known import Known
from stackops.check.parsing import Folder
from stackops.pipelines.outline import nearest


def served() -> set[str] | None:
    """A worker that has died or was stopped counts until it is forgotten: that is no mistake in a DAG."""
    try:
        url = conf.get_mandatory_value("celery", "broker_url")
        workers = roster.read(redis.Redis.from_url(url, socket_timeout=5, socket_connect_timeout=5))
    except (redis.RedisError, ValueError):
        return None
    return {queue for worker in workers for queue in worker.queues}


def unserved_queues(folder: Folder, known: Known) -> Iterator[Finding | Unchecked]:
    queues = {*known.queues, *(known.served or ())}
    unknown = {key: use for key, use in folder.first_uses(_queue).items() if key[1] not in queues}
    if unknown and known.served is None:
        names = ", ".join(sorted({key[1] for key in unknown}))
        yield Unchecked("queue", None, f"Whether a remote worker serves these queues: {names}.")
        return
    for (_, queue), (parsed, task) in unknown.items():
        problem = f"No worker serves the queue {queue!r}, so its tasks would never start.{nearest(queue, queues)}"
        fix = "Correct the name, add it to WORKER_QUEUES in .env, or join a remote worker with it in --queues."
        yield parsed.finding("queue", task, problem, fix)


def _queue(task: Any) -> list[str]:
    """To another executor it means something else."""
    return [task.queue] if "celery" in (task.executor or "celery").lower() else []
