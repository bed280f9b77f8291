"""A monthly close: each month reads all its days of `sales`."""

from pathlib import Path

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task

import stackkit
from samples.revenue.figures import replace_period

with DAG(
    "monthly_close",
    **stackkit.monthly(
        tags=["sample"],
        description="Orders and revenue of each month",
        doc_md=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    ),
) as dag:

    @task
    def close() -> None:
        with PostgresHook("warehouse").get_conn() as connection:
            replace_period(connection, "monthly_close", stackkit.business_day())

    stackkit.wait_for("sales") >> close()
