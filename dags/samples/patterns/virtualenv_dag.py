"""Run a task with a package version that Airflow's own environment cannot have."""

from importlib.metadata import version

from airflow.sdk import DAG, task

from samples.patterns.arguments import pattern


@task.virtualenv(requirements=["typing-extensions==4.0.0"], system_site_packages=False, expect_airflow=False)
def in_own_environment() -> str:
    # Only this function's text is sent over, so its imports stand inside it.
    from importlib.metadata import version

    return version("typing-extensions")


@task
def compare(theirs: str) -> dict[str, str]:
    return {"virtualenv": theirs, "airflow": version("typing-extensions")}


with DAG("pattern_virtualenv", **pattern(__file__)) as dag:
    compare(in_own_environment())  # type: ignore[arg-type]
