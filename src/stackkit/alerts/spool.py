"""Where alerts wait for the keeper: files on a shared volume, which works even while Postgres is away."""

from __future__ import annotations

import json
import os
import time
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path

FOLDER = Path("/run/alerts/waiting")  # The keeper makes it, so it exists only where the volume is mounted.


@dataclass(frozen=True)
class Note:
    key: str | None
    subject: str = ""
    body: str = ""
    dag_id: str | None = None
    after_seconds: float = 0
    resolved: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # A note that is read twice is one alert.

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Note:
        return cls(**json.loads(text))


def write(note: Note) -> None:
    path = FOLDER / f"{time.time_ns()}-{uuid.uuid4().hex}.partial"
    with path.open("w") as file:
        file.write(note.to_json())
        file.flush()
        os.fchmod(file.fileno(), 0o640)  # The keeper is another user of our group.
        os.fsync(file.fileno())
    path.rename(path.with_suffix(".json"))


def waiting() -> list[Path]:
    """Oldest first."""
    return sorted(FOLDER.glob("*.json"))
