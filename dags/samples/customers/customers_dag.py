"""Keeps `customers` equal to an aggregate of `sales`, one day at a time."""

from pathlib import Path

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task

import stackkit
from samples.customers.totals import update_day

with DAG(
    "customers",
    **stackkit.daily(
        sample_days=3,
        tags=["sample"],
        description="Each customer's orders and revenue, updated from a day of sales",
        doc_md=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
        is_paused_upon_creation=False,
    ),
) as dag:

    @task
    def update() -> None:
        day = stackkit.business_day()
        with PostgresHook("warehouse").get_conn() as connection:
            print(f"Updated {update_day(connection, day)} customers from the sales of {day}.")

    # When a file is refused, `sales` keeps the one before it, which `customers` may not have seen yet.
    # The run fails all the same.
    catch_up = update.override(task_id="catch_up", trigger_rule="one_failed")
    stackkit.wait_for("sales") >> [update(), catch_up()]
