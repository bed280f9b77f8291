"""Writes one small file a day. Its twin checks that it does: `scripts/stack verify hello_file`."""

from airflow.sdk import DAG, task

import stackkit

with DAG("hello_file", **stackkit.daily(tags=["sample"], doc_md=__doc__)) as dag:

    @task
    def create_file() -> None:
        day = stackkit.business_day()
        stackkit.output_path("hello", f"{day}.txt").write_text(f"Hello, {day}\n", encoding="utf-8")

    create_file()
