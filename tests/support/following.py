"""For tests of what the keeper does, and of what it must not do."""

from support.waiting import wait_until

BUSY = """
    SELECT dag_id FROM dag_run r WHERE dag_id IN ({dags}) AND logical_date::date BETWEEN '{first}' AND '{last}'
       AND (state IN ('queued', 'running') OR NOT EXISTS (
           SELECT FROM stackkit.finished_runs f
           WHERE f.dag_id = r.dag_id AND f.period_start = r.logical_date
             AND f.ended_at >= coalesce(r.end_date, r.updated_at)))
    UNION ALL
    SELECT dag_id FROM stackkit.link_reads
    WHERE dag_id IN ({dags}) AND unchecked AND period_start::date BETWEEN '{first}' AND '{last}'
"""


def settle(stack, dags, first, last=None, timeout=240):
    """Wait until these days have ended and the keeper has compared them all. Nothing more happens after that."""
    query = BUSY.format(dags=", ".join(f"'{name}'" for name in dags), first=first, last=last or first)
    wait_until(
        lambda: not stack.sql(query, "airflow"),
        lambda: f"rest: {stack.sql(query, 'airflow')}",
        timeout,
        interval=1,
    )


def times_run(stack, dags, day):
    """For each DAG that has a run on that day: its state, and how often it ran."""
    query = f"SELECT dag_id, state, clear_number FROM dag_run WHERE logical_date::date = '{day}'"
    rows = stack.sql(query, "airflow")
    return {row["dag_id"]: (row["state"], int(row["clear_number"]) + 1) for row in rows if row["dag_id"] in dags}


def tell(stack, dag_id, day, outcome):
    """Set how the task `work` of the test DAGs ends on that day."""
    variable = {"key": f"{dag_id}_{day}", "value": outcome}
    stack.api.patch(
        "/variables",
        {"actions": [{"action": "create", "entities": [variable], "action_on_existence": "overwrite"}]},
    )
