"""For tests of what the keeper does, and of what it must not do."""

from support.waiting import wait_until

UNDER_WAY = ("queued", "waiting", "running")
NOT_ON_RECORD = """
    SELECT dag_id, logical_date FROM dag_run r
    WHERE dag_id IN ({dags}) AND logical_date::date BETWEEN '{first}' AND '{last}'
      AND updated_at > now() - interval '1 minute'
      AND NOT EXISTS (SELECT FROM stackkit.seen_runs s WHERE s.id = r.id AND s.updated_at >= r.updated_at)
"""


def not_right(stack, dags, first, last=None):
    """What `stack stale` lists for these DAGs and days."""
    periods = stack.api.get("/stale", prefix="/stackkit")["periods"]
    return [each for each in periods if each["dag_id"] in dags and str(first) <= each["day"] <= str(last or first)]


def settle(stack, dags, first, last=None, timeout=240):
    """Wait until these days have ended and the keeper has nothing to run. Nothing more happens after that."""
    query = NOT_ON_RECORD.format(dags=", ".join(f"'{name}'" for name in dags), first=first, last=last or first)

    def busy():
        # One that is to run again but is waiting, waits for another of these: that one decides.
        moving = [
            each
            for each in not_right(stack, dags, first, last)
            if each["state"] in UNDER_WAY or (each["will_rerun"] and not each["reason"].startswith("Waiting"))
        ]
        return moving or stack.sql(query, "airflow")

    wait_until(lambda: not busy(), lambda: f"rest: {busy()}", timeout, interval=1)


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
