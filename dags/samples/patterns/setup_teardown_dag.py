"""Clean up whatever happens, without hiding a failure."""

import shutil
import tempfile
from pathlib import Path

from airflow.sdk import DAG, get_current_context, setup, task, teardown

import stackkit
from samples.patterns.arguments import pattern


@setup
def create_folder() -> str:
    # On the shared volume, because the next task may run on another worker.
    prefix = stackkit.output_path("patterns", "scratch-")
    return tempfile.mkdtemp(prefix=prefix.name, dir=prefix.parent)


@task
def work(folder: str) -> None:
    Path(folder, "draft.txt").write_text("work in progress")
    if get_current_context()["params"]["fail"]:
        raise RuntimeError("This task fails on purpose.")


@teardown
def remove_folder(folder: str) -> None:
    shutil.rmtree(folder)


with DAG("pattern_setup_teardown", **pattern(__file__), params={"fail": False}) as dag:
    folder = create_folder()
    work(folder) >> remove_folder(folder)
