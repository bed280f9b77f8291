"""A rolling figure: each day reads the last seven days of `sales`."""

from datetime import timedelta
from pathlib import Path

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task

import stackkit
from samples.revenue.figures import replace_period

with DAG(
    "revenue_7d",
    **stackkit.daily(
        sample_days=1,
        tags=["sample"],
        description="Orders and revenue of the last seven days",
        doc_md=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
        is_paused_upon_creation=False,
    ),
) as dag:

    @task
    def add_up() -> None:
        with PostgresHook("warehouse").get_conn() as connection:
            replace_period(connection, "revenue_7d", stackkit.business_day())

    stackkit.wait_for("sales", window=timedelta(days=7)) >> add_up()
