"""How `stack verify` reads a finished run, and its JUnit report."""

import json
from xml.etree import ElementTree

import pytest

from stackctl.commands import verify
from stackctl.main import parser
from stackctl.stack import Stack
from stackctl.verify import junit, results
from stackctl.verify.results import Outcome, Result

GREEN = {"load": "success", "side": "skipped", "twin_checks.rows": "success", "twin_verdict": "success"}
RED = GREEN | {"twin_verdict": "failed"}


@pytest.mark.parametrize(
    ("run_state", "states", "expected"),
    [
        ("success", GREEN, "PASS PASS"),
        ("success", {}, "FAIL"),  # Airflow calls a run without tasks a success.
        ("failed", GREEN, "FAIL PASS"),
        ("failed", RED, "FAIL PASS"),
        ("failed", RED | {"twin_checks.rows": "failed"}, "PASS FAIL"),
        ("failed", RED | {"twin_checks.rows": "skipped"}, "PASS FAIL"),
        ("failed", RED | {"load": "failed", "twin_checks.rows": "upstream_failed"}, "FAIL ----"),
    ],
)
def test_only_a_green_run_with_a_verdict_passes(monkeypatch, run_state, states, expected):
    tasks = [{"task_id": name, "state": state, "map_index": -1, "duration": 1} for name, state in states.items()]
    monkeypatch.setattr(results, "task_instances", lambda *_: tasks)
    monkeypatch.setattr(results, "last_error_lines", lambda *_: ["ValueError: no"])

    found = results.results_of(None, {"dag_id": "sales_test", "dag_run_id": "one", "state": run_state})

    assert " ".join(result.outcome.value for result in found) == expected
    assert all(result.detail for result in found if result.outcome is not Outcome.PASSED)


def test_the_report_stays_xml_whatever_an_error_says(tmp_path):
    junit.write(
        file := tmp_path / "new/report.xml",
        [
            Result("a_test", "tasks", Outcome.PASSED),
            Result("a_test", "rows", Outcome.FAILED, "\x1b[31m<é> & \0\nmore"),
            Result("b_test", "tasks", Outcome.NOT_RUN, "An earlier twin failed."),
        ],
    )

    first, second = ElementTree.parse(file).getroot()
    assert (first.get("tests"), first.get("failures"), second.get("skipped")) == ("2", "1", "1")
    assert first.find("testcase/failure").text == "\ufffd[31m<é> & \ufffd\nmore"


def test_with_json_nothing_else_is_on_standard_output(monkeypatch, capsys, tmp_path):
    def run_twin(args, stack, found):
        print("a_test: running")
        found.append(Result("a_test", "rows", Outcome.FAILED, "No rows.", 2))

    monkeypatch.setattr(verify, "_verify", run_twin)
    (tmp_path / "scripts").mkdir()
    assert verify.run(parser().parse_args(["verify", "a", "--json"]), Stack(tmp_path)) == 1
    row = {"dag_id": "a_test", "name": "rows", "outcome": "failed", "detail": "No rows.", "seconds": 2}
    assert json.loads(capsys.readouterr().out) == {"ok": False, "results": [row]}
