"""`scripts/stack verify` on the real stack."""

from datetime import date
from xml.etree import ElementTree

import pytest

from support.editing import edited
from support.sales import sales_file


def upload(stack, day):
    stack.upload(f"sales_{day}.csv", sales_file(day))
    return str(day)


def production_rows(stack):
    """With each row's place and transaction, so that writing the same values again would show too."""
    return {
        table: stack.sql(f"SELECT ctid::text, xmin::text, t::text AS row FROM {table} t WHERE {rows} ORDER BY 1")
        for table, rows in {
            "sales": "extract(year FROM sale_date) = 2014",
            "intake_ledger": "period LIKE '2014-%' OR dag_id = 'sales_test'",
            "intake_copies": "period LIKE '2014-%'",
        }.items()
    }


def test_verify_sales_passes_notices_a_bug_and_leaves_production_alone(stack, tmp_path):
    day = upload(stack, date(2014, 3, 5))
    assert stack.finish("sales", stack.trigger("sales", day)) == "success"
    before = production_rows(stack)
    assert len(before["sales"]) >= 30

    passed = stack.cli("verify", "sales", "--date", day)
    assert "PASS  rows_match_file" in passed.stdout

    # The table and the ledger still agree, so production's own check would not notice.
    source, report = stack.dags / "samples/sales/source.py", tmp_path / "report.xml"
    with edited(source, 'Column("Description", "description", required=False),', ""):
        failed = stack.cli("verify", "sales", "--date", day, "--junit", str(report), check=False)
    assert failed.returncode == 1
    assert "FAIL  rows_match_file" in failed.stdout
    [case] = ElementTree.parse(report).findall(".//testcase[failure]")
    assert case.get("name") == "rows_match_file"
    assert "30 rows are missing" in case.find("failure").text

    assert production_rows(stack) == before


def test_verify_runs_the_twins_that_a_twin_waits_for(stack):
    day = upload(stack, date(2014, 3, 6))

    output = stack.cli("verify", "customers", "--date", day).stdout

    assert output.index("PASS  rows_match_file") < output.index("PASS  equals_aggregate")


@pytest.mark.long
def test_verify_customer_segments(stack):
    day = upload(stack, date(2014, 3, 7))

    assert "PASS  equals_plain_sql" in stack.cli("verify", "customer_segments", "--date", day).stdout


@pytest.mark.long
def test_hello_file_holds_with_two_workers(stack):
    def workers_of_a_passing_run():
        assert "PASS  file_exists" in stack.cli("verify", "hello_file", "--date", "2014-03-05").stdout
        tasks = stack.api.get("/dags/hello_file_test/dagRuns/~/taskInstances")["task_instances"]
        return {task["hostname"] for task in tasks if task["task_id"] in ("create_file", "twin_checks.file_exists")}

    with stack.scaled_workers(2):
        # Celery chooses the worker, and only a run that was split between the two proves anything.
        assert any(len(workers_of_a_passing_run()) == 2 for _ in range(12))
