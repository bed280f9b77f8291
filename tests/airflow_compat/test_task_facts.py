"""Facts reach a task's XCom, also from before a deferral."""

import runpy
from datetime import date

import pytest

from stackkit import facts
from support.one_day import run_day

DAG_FILE = """
from airflow.providers.standard.triggers.temporal import DateTimeTrigger
from airflow.sdk import DAG, BaseOperator
import pendulum
from stackkit.facts import record

class Defers(BaseOperator):
    def __init__(self, rows, **options):
        super().__init__(**options)
        self.rows = rows

    def execute(self, context):
        record(rows=self.rows)
        self.defer(trigger=DateTimeTrigger(pendulum.datetime(2000, 1, 1)), method_name="go_on")

    def go_on(self, context, event):
        record(resumed=True)

with DAG("facts_deferred") as dag:
    Defers(task_id="plain", rows=1) >> Defers.partial(task_id="mapped").expand(rows=[2, 3])
"""


@pytest.mark.slow
@pytest.mark.long
def test_each_instance_keeps_its_own_facts_across_a_deferral(airflow_db, tmp_path):
    (file := tmp_path / "facts_dag.py").write_text(DAG_FILE)
    run = run_day(runpy.run_path(str(file))["dag"], date(2012, 1, 1))

    found = [
        task.xcom_pull(task.task_id, key=facts.KEY, map_indexes=task.map_index) for task in run.get_task_instances()
    ]
    assert sorted(found, key=lambda each: each["rows"]) == [{"rows": rows, "resumed": True} for rows in (1, 2, 3)]
