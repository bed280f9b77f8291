"""The stand-in really executes notebooks. Databricks' SDK is the client where it can be."""

import io
import json
import urllib.error
import urllib.request
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from databricks.sdk.service import jobs

from support.workspace import VOLUME, notebook_task

TOTALS = """# Databricks notebook source
# MAGIC %md
# MAGIC Totals by customer.

# COMMAND ----------

from pathlib import Path
from pyspark.sql import functions as F

folder = dbutils.widgets.get("folder")
double = F.udf(lambda name: name * 2, "string")
sales = spark.read.parquet(f"{folder}/sales.parquet")
totals = sales.groupBy(double("customer").alias("customer")).agg(F.sum("amount").alias("total"))
totals.write.mode("overwrite").parquet(f"{folder}/totals")
Path(folder, "count.txt").write_text(str(totals.count()))
dbutils.notebook.exit("done")
raise RuntimeError("after the exit")
"""


def execute(workspace, source, **parameters):
    path = workspace.notebook("/Shared/notebooks/under_test", source)
    run = workspace.finish(workspace.submit(notebook_task("only", path, parameters)))
    return run, workspace.sdk().jobs.get_run_output(run["tasks"][0]["run_id"])


def test_spark_and_python_read_and_write_a_volume(workspace):
    sdk, folder = workspace.sdk(), f"{VOLUME}/totals test"
    sales = io.BytesIO()
    amounts = [Decimal("0.10"), Decimal("0.20"), Decimal("5.00")]
    pq.write_table(pa.table({"customer": ["a", "a", "b"], "amount": amounts}), sales)
    sdk.files.upload(f"{folder}/sales.parquet", io.BytesIO(sales.getvalue()), overwrite=True)
    notebook = jobs.NotebookTask(workspace.notebook("/Shared/totals", TOTALS), base_parameters={"folder": folder})

    run_id = sdk.jobs.submit(tasks=[jobs.SubmitTask("totals", notebook_task=notebook)]).run_id
    workspace.finish(run_id)

    output = sdk.jobs.get_run_output(run_id)
    assert (output.error_trace, output.notebook_output.result) == (None, "done")
    parts = [sdk.files.download(f.path).contents.read() for f in sdk.files.list_directory_contents(f"{folder}/totals")]
    rows = [row for part in parts for row in pq.read_table(io.BytesIO(part)).to_pylist()]
    assert {row["customer"]: row["total"] for row in rows} == {"aa": Decimal("0.30"), "bb": Decimal("5.00")}
    assert workspace.download(f"{folder}/count.txt") == b"2"


def test_a_notebook_that_raises_fails_its_run_with_the_traceback(workspace):
    run, output = execute(workspace, "def share(n):\n    return 1 / n\n\nshare(0)\n")

    assert (run["state"]["life_cycle_state"], run["state"]["result_state"]) == ("INTERNAL_ERROR", "FAILED")
    assert run["tasks"][0]["state"]["life_cycle_state"] == "TERMINATED"
    assert output.error == "ZeroDivisionError: division by zero"
    assert 'File "/Shared/notebooks/under_test", line 2, in share\n    return 1 / n' in output.error_trace
    assert "databricks_standin" not in output.error_trace


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import os; os.kill(os.getpid(), 9)", "process died"),
        ("def broken(:", "SyntaxError"),
        ("dbutils.widgets.get('absent')", "No input widget named absent"),
        ("dbutils.secrets.get('a', 'b')", "does not support dbutils.secrets"),
        ("x = 1\n\n# COMMAND ----------\n\n# MAGIC %sql\n# MAGIC select 1", "does not support %sql"),
        ("# Databricks notebook source\n# MAGIC %run ./other", "does not support %run"),
    ],
)
def test_a_notebook_that_cannot_finish_is_no_success(workspace, source, error):
    run, output = execute(workspace, source)

    assert run["state"]["result_state"] == "FAILED"
    assert error in output.error


def test_a_missing_notebook_fails_its_run(workspace):
    run = workspace.finish(workspace.submit(notebook_task("only", "/Shared/absent")))

    assert run["state"]["result_state"] == "FAILED"
    assert "/Shared/absent" in workspace.sdk().jobs.get_run_output(run["run_id"]).error


def test_widgets_hold_parameters_defaults_and_references(workspace):
    source = """import json
dbutils.widgets.text("given", "default")
dbutils.widgets.text("other", "default")
dbutils.notebook.exit(json.dumps(dbutils.widgets.getAll()))"""

    run, output = execute(workspace, source, given='Zoë\'s "x"', run="{{job.run_id}}", day="{{ ds }}")

    assert json.loads(output.notebook_output.result) == {
        "given": 'Zoë\'s "x"',
        "other": "default",
        "run": str(run["run_id"]),
        "day": "{{ ds }}",
    }


def test_the_run_page_needs_its_key_and_shows_text_as_text(workspace):
    other, _ = execute(workspace, "pass")
    run, _ = execute(workspace, "print('<script>1</script>')\nraise ValueError('<img>')", note="<i>")
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    address, key = run["run_page_url"].split("?key=")

    with browser.open(run["tasks"][0]["run_page_url"]) as answer:
        page = answer.read().decode()

    assert all(text in page for text in ("&lt;script&gt;1", "ValueError: &lt;img&gt;", "&lt;i&gt;", "FAILED"))
    assert not any(text in page for text in ("<script>", "<img>", "<i>", workspace.token))
    assert workspace.token not in run["run_page_url"]
    for query in ("", "?key=", "?key=%C3%A9", "?" + other["run_page_url"].partition("?")[2]):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            browser.open(address + query)
    assert key not in workspace.log()
    assert workspace.token not in workspace.log()
