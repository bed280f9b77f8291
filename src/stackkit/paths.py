"""Where tasks write files."""

import os
from pathlib import Path

from airflow.sdk import get_current_context

from stackkit.twins.marks import is_twin


def output_path(*parts: str) -> Path:
    """A path on the volume that the workers share, with its folder made. Twins get a folder of their own."""
    if not (folder := os.environ.get("STACK_DATA_DIR")):
        raise RuntimeError(
            "stackkit.output_path needs a folder that all workers share, and this Airflow does not run on the stack. "
            "Set STACK_DATA_DIR to such a folder."
        )
    root = Path(folder).resolve()
    if is_twin(get_current_context()["dag"]):
        root /= "twins"
    path = root.joinpath(*parts).resolve()
    if not path.is_relative_to(root):
        raise ValueError(f"{Path(*parts)} lies outside {root}. Give output_path a relative path.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
