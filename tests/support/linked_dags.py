"""Small linked DAGs for the fixture `pipelines`."""

from datetime import date, timedelta

import stackkit
from stackops.pipelines import plans
from support.pipelines import quiet_dag, work

DAY = timedelta(days=1)
D1, D2, D3, D4 = (f"2020-01-0{day}" for day in range(1, 5))


def source(dag_id="sales", task_id="work", **options):
    with quiet_dag(dag_id, **options) as dag:
        work(task_id)
    return dag


def reader(dag_id="report", upstream="sales", *tasks, schedule=None, dag_options=None, **link):
    with quiet_dag(dag_id, schedule, **dag_options or {}) as dag:
        stackkit.wait_for(upstream, *tasks, **link) >> work()
    return dag


def running_total(**options):
    with quiet_dag("total", **options) as dag:
        [stackkit.wait_for("sales"), stackkit.wait_for("total", offset=-DAY)] >> work()
    return dag


def backfill(pipelines, dag_id, first, last=None, **options):
    with pipelines.view() as view:
        order = plans.Order(dag_id, date.fromisoformat(first), date.fromisoformat(last or first), **options)
        plans.create(view, order, "ada")
    return pipelines.settle()
