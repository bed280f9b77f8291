"""A run and its parts, as they are stored. Times are epoch milliseconds; 0 is "not yet"."""

import secrets
import time
from dataclasses import dataclass, field

from databricks_standin.protocol import Json

ENDED = ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")


def now() -> int:
    return time.time_ns() // 1_000_000


@dataclass(kw_only=True)
class Progress:
    id: int
    state: str = "QUEUED"
    result: str | None = None
    message: str = ""
    start_time: int = field(default_factory=now)
    end_time: int = 0
    # The result it will have once what it started has stopped.
    stopping_as: str | None = None

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    def stop(self, result: str, message: str) -> None:
        """Ask for the end. The engine brings it about a moment later."""
        if not self.ended and not self.stopping_as:
            self.state, self.stopping_as, self.message = "TERMINATING", result, message

    def end(self, result: str, message: str = "", state: str = "TERMINATED") -> None:
        self.state, self.result, self.message, self.end_time = state, result, message, now()


@dataclass(kw_only=True)
class Attempt(Progress):
    """One try of a task. Databricks calls it the task's run."""

    task: Json
    number: int
    retries_used: int = 0
    not_before: int = 0
    cluster_id: str | None = None
    executed_at: int = 0
    parameters: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return str(self.task["task_key"])


@dataclass(kw_only=True)
class Round(Progress):
    """The original run, or one repair."""

    attempt_ids: list[int] = field(default_factory=list)
    admitted_at: int = 0


@dataclass(kw_only=True)
class Cluster:
    id: str
    job_cluster_key: str | None
    spec: Json
    start_time: int
    ready_time: int
    stop_time: int = 0


@dataclass(kw_only=True)
class Run:
    id: int
    job_id: int
    one_time: bool
    settings: Json
    overrides: dict[str, dict[str, str]]
    idempotency_token: str | None
    page_key: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    rounds: list[Round] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    clusters: list[Cluster] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: Json) -> "Run":
        parts: Json = {
            "rounds": [Round(**each) for each in stored["rounds"]],
            "attempts": [Attempt(**each) for each in stored["attempts"]],
            "clusters": [Cluster(**each) for each in stored["clusters"]],
        }
        return cls(**(stored | parts))

    @property
    def name(self) -> str:
        return str(self.settings["name"])

    @property
    def current(self) -> Round:
        """The latest round. Its state is the run's."""
        return self.rounds[-1]

    def latest(self) -> dict[str, Attempt]:
        return {attempt.key: attempt for attempt in self.attempts}

    def unfinished(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if not attempt.ended]

    def attempt(self, attempt_id: int) -> Attempt:
        return next(attempt for attempt in self.attempts if attempt.id == attempt_id)

    def add_attempt(self, attempt_id: int, task: Json) -> Attempt:
        number = sum(attempt.key == task["task_key"] for attempt in self.attempts)
        state = "BLOCKED" if task["depends_on"] else "QUEUED"
        attempt = Attempt(id=attempt_id, task=task, number=number, state=state)
        self.attempts.append(attempt)
        self.current.attempt_ids.append(attempt_id)
        return attempt
