"""Sums up a day of `web_events`: a daily DAG that waits for an hourly one."""

from pathlib import Path

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task

import stackkit
from samples.traffic.summary import summarise_day

with DAG(
    "traffic",
    **stackkit.daily(
        sample_days=1,
        tags=["sample"],
        description="Events and visitors by day and page, from the day's hours of web_events",
        doc_md=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
        is_paused_upon_creation=False,
    ),
) as dag:

    @task
    def summarise() -> None:
        period = stackkit.run_period()
        with PostgresHook("warehouse").get_conn() as connection:
            rows = summarise_day(connection, period.day, period.start, period.end)
        print(f"Wrote {rows} rows of traffic for {period.day}.")

    stackkit.wait_for("web_events") >> summarise()
