"""DAGs made only of the Databricks provider's own operators run against the stand-in."""

import uuid

from support.waiting import wait_until
from support.workspace import VOLUME, Workspace

STEPS = ["first", "notebook", "run_now", "second", "submit", "task"]
WAITING_TASKS = {"submit", "run_now", "notebook", "task", "group.first"}
NOTEBOOK = """
import os, time
while not os.path.exists({gate!r}):
    time.sleep(0.1)
step = dbutils.widgets.get("step")
dbutils.notebook.exit(spark.sql("select upper(:step)", args=dict(step=step)).first()[0])
"""


def test_the_six_stock_operators_run_deferred_and_not(stack):
    workspace = Workspace(stack.url_of("databricks", 8000), stack.secret("databricks_token"))
    gate = f"{VOLUME}/gates/{uuid.uuid4()}"
    path = workspace.notebook("/Shared/stock_databricks", NOTEBOOK.format(gate=gate))
    runs = {"stock_databricks_deferred": stack.trigger("stock_databricks_deferred")}

    def deferred_tasks():
        states = stack.task_states("stock_databricks_deferred", runs["stock_databricks_deferred"])
        return {task_id for task_id, state in states.items() if state == "deferred"}

    # The notebooks wait for the gate: an operator that finds its run finished does not defer.
    try:
        wait_until(lambda: deferred_tasks() == WAITING_TASKS, "every waiting task to defer")
    finally:
        workspace.upload(gate, b"")
    runs["stock_databricks"] = stack.trigger("stock_databricks")

    for dag_id, run_id in runs.items():
        assert stack.finish(dag_id, run_id) == "success", stack.task_states(dag_id, run_id)
        executions = workspace.executions(notebook_path=path)
        rows = [row for row in executions if row["parameters"]["run"] == f"{dag_id} {run_id}"]
        assert sorted(row["result"] for row in rows) == [step.upper() for step in STEPS]
        by_step = {row["parameters"]["step"]: row for row in rows}
        assert by_step["first"]["end_time"] <= by_step["second"]["start_time"]
        assert len(workspace.clusters(run_id=by_step["first"]["run_id"])) == 1
