"""The stack is shared and may hold other tests' failures, so these look at single findings."""

import json

from support.waiting import wait_until


def test_the_doctor_finds_what_is_wrong_and_nothing_else(stack):
    broken, before = stack.dags / "doctors_patient.py", stack.settings()
    try:
        broken.write_text("import no_such_package\n")
        stack.write_settings(before | {"WORKER_SLOT": "4"})
        recorded = "SELECT 1 FROM import_error WHERE filename = 'doctors_patient.py'"
        wait_until(lambda: stack.sql(recorded, "airflow"), "the import error")
        done = stack.cli("doctor", "--json", check=False)
    finally:
        broken.unlink()
        stack.write_settings(before)
    findings = json.loads(done.stdout)["findings"]
    problems = [f"{each['what']} {each['fix']}" for each in findings if not each["ok"]]
    assert done.returncode == 1
    assert any("doctors_patient.py" in each and "no_such_package" in each for each in problems), problems
    assert any("Did you mean WORKER_SLOTS?" in each for each in problems), problems
    fine = {each["subject"] for each in findings if each["ok"]}
    assert {"compose files", "postgres", "airflow-worker", "stuck tasks", "last backup"} <= fine, problems
    working = {each["subject"] for each in findings if each["what"] == "works"}
    assert working == {f"connection {name}" for name in ("warehouse", "sftp_default", "databricks_default")}
