"""The commit that `stack deploy` has put here."""

import json
from pathlib import Path

FILE = Path("/opt/airflow/config/.deployed")


def commit() -> dict[str, str] | None:
    if not FILE.exists():
        return None
    release = json.loads(FILE.read_text())
    return {name: release[name] for name in ("target", "commit", "subject", "at")}
