"""What the patterns share."""

from pathlib import Path
from typing import Any


def pattern(dag_file: str, **options: Any) -> dict[str, Any]:
    """DAG arguments for `x_dag.py`, with `x.md` as its page in the UI.

    No retries and no alerts: several patterns fail on purpose.
    """
    path = Path(dag_file)
    return {
        "schedule": None,
        "catchup": False,
        "is_paused_upon_creation": True,
        "tags": ["sample", "pattern", "no-alerts"],
        "doc_md": path.with_name(path.name.replace("_dag.py", ".md")).read_text(encoding="utf-8"),
        "default_args": {"owner": "data", "retries": 0},
        **options,
    }
