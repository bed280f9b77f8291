"""What the executor and the workers keep in Redis, beside Celery's own keys."""

import json
from collections.abc import Iterable
from typing import Any

import redis

PULSE_SECONDS = 5
PULSE_LASTS = 20


def connect(celery_app: Any) -> redis.Redis:
    tls = celery_app.conf.broker_use_ssl or {}
    return redis.Redis.from_url(celery_app.conf.broker_url, socket_timeout=5, socket_connect_timeout=5, **tls)


def held_key(celery_id: str) -> str:
    """Exists for as long as a living worker keeps saying that it has this task."""
    return f"stack:held:{celery_id}"


def waiting_ids(server: Any, queues: Iterable[str]) -> set[str]:
    """The Celery ids of the messages that no worker has taken yet."""
    return {json.loads(message)["headers"]["id"] for queue in queues for message in server.lrange(queue, 0, -1)}
