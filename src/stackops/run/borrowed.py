"""The stack's connections and Variables, as `enter` copied them. A run has no other access to its metadata."""

import json
import os
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

FILE_SETTING = "STACK_RUN_SECRETS"
# A folder that the CLI watches if a stand-in is not running. It holds `<host>.asleep` until that one is.
STANDINS = Path("/run/standins")


@dataclass
class Borrowed:
    connections: dict[str, dict[str, Any]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)  # Production's AIRFLOW_CONN_*, for a twin to allow.

    @classmethod
    def load(cls) -> "Borrowed":
        """Empty outside the stack, where the environment and a secrets backend still count."""
        path = os.environ.get(FILE_SETTING)
        return cls(**json.loads(Path(path).read_text())) if path else cls()

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def connection(self, conn_id: str) -> dict[str, Any] | None:
        if fields := self.connections.get(conn_id):
            _wake(fields["host"])
        return fields


def _wake(host: str | None) -> None:
    """Only now is it known that the DAG needs this stand-in."""
    for asleep in STANDINS.glob("*.asleep"):
        if asleep.stem == host:
            print(f"Starting the stand-in {host}")
            asleep.with_suffix(".wanted").touch()
            while asleep.exists():
                time.sleep(0.1)
