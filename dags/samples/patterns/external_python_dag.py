"""Run a task with another Python that is already in the image."""

import sys

from airflow.sdk import DAG, task

from samples.patterns.arguments import pattern


@task.external_python(python="/usr/bin/python3", expect_airflow=False)
def in_other_python() -> str:
    # Only this function's text is sent over, so its imports stand inside it.
    import sys

    return sys.prefix


@task
def compare(theirs: str) -> dict[str, str]:
    return {"external": theirs, "airflow": sys.prefix}


with DAG("pattern_external_python", **pattern(__file__)) as dag:
    compare(in_other_python())  # type: ignore[arg-type]
