"""Tests `customer_segments`: the notebooks give what the same rules give in plain SQL."""

import stackkit
from samples.customer_segments import transfer
from samples.customer_segments.customer_segments_dag import dag
from samples.twins.checks import SQL, has_rows, query, same_rows


def remove_old_snapshot() -> None:
    query(transfer.SQL / "delete_day.sql")


stackkit.create_test_dag(
    dag,
    {
        "day_has_rows": has_rows(SQL / "segments_of_day.sql"),
        "equals_plain_sql": same_rows(SQL / "segments_of_day.sql", transfer.SQL / "expected_segments.sql"),
    },
    prepare=[remove_old_snapshot],
)
