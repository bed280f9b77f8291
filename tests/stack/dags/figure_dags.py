"""A daily file of amounts, and figures over windows of it. None is ever scheduled.

The random test writes copies of this file in which it changes the four lines below.
"""

from datetime import datetime, timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, get_current_context, task

import stackkit

NAME = "amounts"
LOAD_TASK = "load"
LINK_TASK = "wait"
WITH_UPSTREAM = True

QUIET = {"default_args": {"retries": 0}, "is_paused_upon_creation": False, "tags": ["no-alerts"]}
NEVER = QUIET | {"first_day": "2999-01-01", "deadline": None}
SUM = f"SELECT coalesce(sum(amount), 0) FROM {NAME} WHERE day < %(end)s AND day >= "
YESTERDAYS = "SELECT value FROM figures WHERE dag_id = %(dag_id)s AND day = %(day)s - 1 ORDER BY id DESC LIMIT 1"


@task
def figure(query):
    period = stackkit.run_period()
    values = {"dag_id": get_current_context()["dag"].dag_id, "day": period.day, "end": period.local_end.date()}
    insert = f"INSERT INTO figures (dag_id, day, value) VALUES (%(dag_id)s, %(day)s, ({query}))"
    PostgresHook("warehouse").run(insert, parameters=values)


def link(**options):
    return stackkit.wait_for(NAME, LOAD_TASK, task_id=LINK_TASK, **options)


if WITH_UPSTREAM:
    columns = [stackkit.Column("Amount", "amount", "integer")]
    source = stackkit.Source(NAME, f"/sales/{NAME}_%Y-%m-%d.csv", columns, table=NAME, partition="day")
    with DAG(NAME, **stackkit.daily(**NEVER)):
        source.wait() >> source.load(task_id=LOAD_TASK)

with DAG(f"{NAME}_7_days", **stackkit.daily(**NEVER)):
    link(window=timedelta(days=7)) >> figure(SUM + "%(day)s - 6")
with DAG(f"{NAME}_to_date", **stackkit.daily(**NEVER)):
    link(window="month") >> figure(SUM + "date_trunc('month', %(day)s)")
with DAG(f"{NAME}_ever", **stackkit.daily(**NEVER)):
    link(window="all") >> figure(SUM + "'-infinity'")
with DAG(f"{NAME}_running", **stackkit.daily(**NEVER)):
    yesterday = stackkit.wait_for(f"{NAME}_running", offset=timedelta(days=-1))
    [link(), yesterday] >> figure(f"SELECT ({SUM} %(day)s) + coalesce(({YESTERDAYS}), 0)")

with DAG(f"{NAME}_close", **stackkit.monthly(**NEVER)):
    link() >> figure(SUM + "%(day)s")
with DAG(f"{NAME}_weekdays", **stackkit.daily(days="Mon-Fri", **NEVER)):
    link() >> figure(SUM + "%(day)s")
with DAG(
    f"{NAME}_plain_months", schedule="@monthly", start_date=datetime(2014, 1, 1), end_date=datetime(2016, 1, 1), **QUIET
):
    link() >> figure(SUM + "%(day)s")
