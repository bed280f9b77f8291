"""Tests `sales`: after a load, the table holds exactly the rows of the day's file."""

import stackkit
from samples.sales.sales_dag import dag
from samples.sales.source import SALES
from samples.twins.checks import SQL, assert_same, has_rows, query
from samples.twins.sales_file import comparable, rows_in_file


def leave_stale_row() -> None:
    """The load has to replace it, and cannot pass on the rows of an earlier test."""
    query(SQL / "leave_stale_sale.sql")


def rows_match_file() -> None:
    from airflow.providers.sftp.hooks.sftp import SFTPHook

    path = stackkit.business_day().strftime(SALES.path)
    hook = SFTPHook(SALES.sftp_conn_id)
    with hook.get_managed_conn() as sftp:
        names = [name for name in (path, f"{path}.gz") if hook.isfile(name)]
        assert names, f"There is no {path}. Verify a day that has a file."
        with sftp.open(names[0]) as file:
            expected = rows_in_file(names[0], file.read())
    assert_same(map(comparable, query(SQL / "sales_of_day.sql")), expected)


stackkit.create_test_dag(
    dag,
    {"day_has_rows": has_rows(SQL / "sales_of_day.sql"), "rows_match_file": rows_match_file},
    prepare=[leave_stale_row],
)
