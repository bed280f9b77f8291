"""Where tasks write files."""

import os
from pathlib import Path

from airflow.sdk import get_current_context

from stackkit.twins.marks import is_twin


def output_path(*parts: str) -> Path:
    """A path on the volume that the workers share, with its folder made. Twins get a folder of their own."""
    root = Path(os.environ.get("STACK_DATA_DIR") or "/opt/airflow/data").resolve()
    if is_twin(get_current_context()["dag"]):
        root /= "twins"
    path = root.joinpath(*parts).resolve()
    if not path.is_relative_to(root):
        raise ValueError(f"{Path(*parts)} lies outside {root}. Give output_path a relative path.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
