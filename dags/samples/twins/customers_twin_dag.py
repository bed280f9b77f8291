"""Tests `customers`: adding a day gives what aggregating all of `sales` gives."""

from airflow.providers.postgres.hooks.postgres import PostgresHook

import stackkit
from samples.customers.customers_dag import dag
from samples.customers.totals import update_day
from samples.twins.checks import SQL, has_rows, query, same_rows


def rebuild_other_days() -> None:
    """The totals are kept by increments, so an earlier test's bug would otherwise stay in them."""
    query(SQL / "empty_customers.sql")
    with PostgresHook("warehouse").get_conn() as connection:
        for (day,) in query(SQL / "other_days.sql"):
            update_day(connection, day)


stackkit.create_test_dag(
    dag,
    {
        "table_has_rows": has_rows(SQL / "customers.sql"),
        "equals_aggregate": same_rows(SQL / "customers.sql", SQL / "expected_customers.sql"),
    },
    prepare=[rebuild_other_days],
)
