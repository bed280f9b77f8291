"""A task group for each table, and the edges between the groups."""

from typing import Any

from airflow.providers.common.sql.operators.sql import (
    BranchSQLOperator,
    SQLCheckOperator,
    SQLExecuteQueryOperator,
)
from airflow.sdk import BaseOperator, TaskGroup

import stackkit
from samples.marts.catalog import Table
from samples.marts.statements import full_name, statements


class CheckDayOperator(SQLCheckOperator):
    """The provider's check does not render its parameters, and the day is one."""

    template_fields = (*SQLCheckOperator.template_fields, "parameters")


def add_tasks(tables: list[Table]) -> None:
    """Add to the current DAG. `tables` is in the order of `load_catalog`."""
    links = {dag: stackkit.wait_for(dag) for dag in sorted({dag for table in tables for dag in table.after_dags})}
    checks: dict[str, BaseOperator] = {}
    for table in tables:
        first, checks[table.name] = _add_group(table)
        first.set_upstream([links[dag] for dag in table.after_dags] + [checks[name] for name in table.after_tables])


def _add_group(table: Table) -> tuple[BaseOperator, BaseOperator]:
    def arguments(step: str) -> dict[str, Any]:
        sql = [_not_a_template(statement) for statement in statements(step, table)]
        return {
            "task_id": step,
            "conn_id": "warehouse",
            "sql": sql if len(sql) > 1 else sql[0],
            "parameters": {"table": full_name(table)} | ({} if step == "exists" else {"day": "{{ business_day() }}"}),
        }

    with TaskGroup(table.name):
        create = SQLExecuteQueryOperator(**arguments("create"), do_xcom_push=False)
        insert = SQLExecuteQueryOperator(
            **arguments("insert"), do_xcom_push=False, trigger_rule="none_failed_min_one_success"
        )
        exists = BranchSQLOperator(
            **arguments("exists"),
            follow_task_ids_if_true=[insert.task_id],
            follow_task_ids_if_false=[create.task_id],
        )
        check = CheckDayOperator(**arguments("check"))
    exists >> [create, insert]
    create >> insert >> check
    return exists, check


def _not_a_template(sql: str) -> str:
    """Keep Jinja off SQL such as the array '{{1,2},{3,4}}'."""
    return f"{{% raw %}}{sql}{{% endraw %}}" if "{" in sql else sql
