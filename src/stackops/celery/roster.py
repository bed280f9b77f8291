"""Which workers there are, on any machine. Each keeps its own entry in Redis, and notes there an order to stop."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from threading import RLock
from typing import Any

KEY = "stack:workers"
SILENT_AFTER = 60
FORGOTTEN_AFTER = 8 * 86400


@dataclass(frozen=True)
class Worker:
    name: str  # Its container's id, which outlasts a restart.
    queues: list[str]
    remote: bool
    joined: float = 0  # Both by Redis' clock, since those of two machines differ.
    seen: float = 0
    left: bool = False


class OwnEntry:
    def __init__(self, server: Any, worker: Worker) -> None:
        self.server, self.worker = server, worker
        self.lock = RLock()  # `leave` is called by a signal's handler, beside the thread that renews.

    def renew(self) -> None:
        with self.lock:
            now = _now(self.server)
            if not self.worker.joined:
                earlier = self.server.hget(KEY, self.worker.name)
                self.worker = replace(self.worker, joined=json.loads(earlier)["joined"] if earlier else now)
            if not self.worker.left:
                self.worker = replace(self.worker, seen=now)
            self.server.hset(KEY, self.worker.name, json.dumps(asdict(self.worker)))

    def leave(self) -> None:
        with self.lock:
            self.worker = replace(self.worker, left=True)
            self.renew()


def read(server: Any) -> list[Worker]:
    return [Worker(**json.loads(entry)) for entry in server.hvals(KEY)]


def call_the_roll(server: Any) -> list[Worker]:
    """The workers that have died. Those that are long gone are struck off."""
    now, workers = _now(server), read(server)
    if old := [each.name for each in workers if now - each.seen > FORGOTTEN_AFTER]:
        server.hdel(KEY, *old)
    return dead([each for each in workers if each.name not in old], now)


def dead(workers: Collection[Worker], now: float) -> list[Worker]:
    """Silent without having been told to stop, and not replaced.

    A container that is made anew has another name. So a new worker takes the place of the last of its kind to go.
    """
    gone = sorted((each for each in workers if each.left or now - each.seen > SILENT_AFTER), key=lambda each: each.seen)
    for new in sorted(workers, key=lambda each: each.joined):
        alike = [each for each in gone if (each.queues, each.remote) == (new.queues, new.remote)]
        if earlier := [each for each in alike if each.seen < new.joined]:
            gone.remove(earlier[-1])
    return [each for each in gone if not each.left]


def _now(server: Any) -> float:
    seconds, microseconds = server.time()
    return seconds + microseconds / 10**6
