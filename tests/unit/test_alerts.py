"""What DAG files and tasks see of alerts."""

import asyncio
import subprocess
import sys
from datetime import timedelta
from types import SimpleNamespace

import pyarrow.csv
import pytest
from airflow.sdk.log import mask_secret

from stackkit import alerts
from stackkit.alerts import listener, spool
from stackkit.alerts.deadline import alert_if_late
from stackkit.twins.scope import Scope, trigger_scope


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "FOLDER", tmp_path)
    return lambda: [spool.Note.from_json(path.read_text()) for path in spool.waiting()]


@pytest.mark.parametrize("deadline", [6, timedelta(0), timedelta(hours=-1)])
def test_a_deadline_must_be_a_positive_timedelta(deadline):
    with pytest.raises(ValueError, match="positive timedelta"):
        alerts.dag_arguments(deadline)


def test_the_documented_arguments():
    assert alerts.dag_arguments(None) == {}
    assert alerts.dag_arguments(timedelta(hours=1), cron="0 * * * *")["deadline"].interval == timedelta(hours=1)


def test_notes_wait_in_order_for_the_keeper(notes):
    alerts.send("Late", "body", key="k", dag_id="sales", after=timedelta(minutes=1))
    alerts.resolve("k")
    assert [(note.key, note.dag_id, note.after_seconds, note.resolved) for note in notes()] == [
        ("k", "sales", 60, False),
        ("k", None, 0, True),
    ]


def test_a_twin_alerts_nobody(notes, caplog):
    token = trigger_scope.set(Scope("sales_test"))
    try:
        alerts.send("Late", "body")
        alerts.resolve("productions")
    finally:
        trigger_scope.reset(token)
    assert notes() == []
    assert "a test twin alerts nobody" in caplog.text


def test_off_the_stack_sending_says_so_and_needs_no_airflow():
    code = "import sys, stackkit.alerts as a; a.send('subject', 'body'); sys.exit('airflow' in sys.modules)"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    assert "ALERT: subject" in said and "needs the stack's keeper" in said


def test_a_deadline_stored_by_release_0_1_is_still_called_without_error(caplog, monkeypatch):
    def call():
        context = {"dag_run": {"dag_id": "sales", "dag_run_id": "r", "state": "running"}}
        asyncio.run(alert_if_late(context=context, allowed_seconds=21600.0, cron="0 0 * * *"))

    call()
    assert "needs the stack's keeper" in caplog.text
    caplog.clear()
    monkeypatch.setenv("AIRFLOW__STACKKIT__LINK_TOKEN", "token")
    call()
    assert not caplog.text


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        (
            'violates check constraint "c"\nDETAIL:  Failing row contains (Ann, ann@example.com).',
            'violates check constraint "c"',
        ),
        (
            "does not take this row: 'null value Failing row contains (Ann, null).'",
            "does not take this row: 'null value",
        ),
        ("duplicate key Key (name)=(Ann) already exists.", "duplicate key"),
        ("(psycopg2.Error) no [SQL: INSERT INTO t VALUES ('Ann')] [parameters: ()]", "(psycopg2.Error) no"),
        ("\nthese differ:\n  name\n0  Ann", "these differ:"),
        ("nul \x00 and \udcff here", "nul   and   here"),
    ],
)
def test_a5_rows_stay_out_of_an_error(message, kept):
    assert listener.describe(ValueError(message)) == f"ValueError: {kept}"


def test_a5_nor_the_row_that_arrow_quotes():
    with pytest.raises(pyarrow.ArrowInvalid, match="Ann") as raised:
        pyarrow.csv.read_csv(pyarrow.BufferReader(b"a,b,c\nAnn,Smith\n"))
    assert listener.describe(raised.value).endswith("Expected 3 columns, got 2")


def test_a_secret_is_masked_before_the_error_is_cut():
    mask_secret(secret := "correct-horse-battery")
    text = listener.describe(ValueError("x" * (listener.ERROR_LENGTH - 20) + secret + "y" * 100))
    assert "***" in text and "correct" not in text and text.endswith("...")


def test_an_empty_error_gives_its_cause():
    error = RuntimeError()
    error.__cause__ = OSError("the host key differs")
    assert listener.describe(error) == "RuntimeError: OSError: the host key differs"


@pytest.mark.parametrize(
    ("state", "error", "token", "kept"),
    [
        ("failed", KeyError(1), "token", ["KeyError: 1"]),
        ("up_for_retry", KeyError(1), "token", []),
        ("failed", "from the scheduler", "token", []),
        ("failed", KeyError(1), "", []),
    ],
)
def test_only_the_last_error_of_a_task_on_the_stack_is_kept(state, error, token, kept, monkeypatch):
    monkeypatch.setenv("AIRFLOW__STACKKIT__LINK_TOKEN", token)
    pushed = []
    task = SimpleNamespace(state=state, xcom_push=lambda key, value: pushed.append(value))
    listener.on_task_instance_failed(None, task, error)
    assert pushed == kept
