"""What `stack run` shows, and how it takes a debugger and Ctrl-C. This is the process inside its container."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from stackops.run.borrowed import FILE_SETTING, Borrowed
from support.running import DEBUGGED, connection, read_until, write_dag

pytestmark = pytest.mark.long
COMMAND = [sys.executable, "-u", "-m", "stackops.run", "orders", "--date=2024-02-29"]


@pytest.fixture(autouse=True)
def dags(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__DAGS_FOLDER", str(tmp_path))
    secrets = Borrowed({"db_test": connection("scratch") | {"password": "hunter2-secret"}})
    (tmp_path / "secrets.json").write_text(secrets.to_json())
    monkeypatch.setenv(FILE_SETTING, str(tmp_path / "secrets.json"))
    return tmp_path


def run(*options, typed=""):
    return subprocess.run([*COMMAND, *options], input=typed, capture_output=True, text=True, timeout=300)


def test_logs_and_one_traceback_stand_in_place_without_secrets(dags):
    write_dag(
        dags,
        """
        @task
        def talk():
            import logging
            password = Connection.get("db").password
            print("printed", password)
            logging.getLogger(__name__).info("logged %s", password)
            breakpoint()
            raise ValueError(password)

        talk() >> EmptyOperator(task_id="later")
        """,
    )
    done = run()
    assert done.returncode == 1
    assert "== talk\nprinted ***\nlogged ***\nPassing a breakpoint." in done.stdout, done.stdout
    assert done.stdout.count("Traceback") == 1
    assert "task_runner.py" not in done.stdout
    assert "hunter2" not in done.stdout + done.stderr
    assert done.stdout.endswith("talk   failed: ValueError: ***\nlater  upstream_failed\n\norders 2024-02-29 FAILED.\n")


def test_piped_commands_reach_a_breakpoint_and_the_post_mortem(dags):
    write_dag(dags, DEBUGGED)
    done = run("--pdb", typed="p number * 2\nc\np [number, Connection.get('db').host]\nc\n")
    assert "(Pdb) 42\n" in done.stdout, done.stdout + done.stderr
    assert "(Pdb) [22, 'scratch']\n" in done.stdout
    assert done.stdout.endswith("FAILED.\n")


@pytest.mark.parametrize("typed", ["", "q\ny\n", "c\nq\n"])
def test_leaving_the_debugger_ends_the_run(dags, typed):
    write_dag(dags, DEBUGGED + 'task(task_id="zother")(lambda: print("still running"))()')
    done = run("--pdb", typed=typed)
    assert (done.returncode, done.stderr.strip()) == (1, "The run was ended in the debugger."), done.stdout
    assert "still running" not in done.stdout


def test_the_prompt_works_on_a_terminal(dags):
    write_dag(dags, DEBUGGED)
    ours, theirs = pty.openpty()
    with subprocess.Popen([*COMMAND, "--pdb"], stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            read_until(ours, "(Pdb)")
            os.write(ours, b"p number * 2\n")
            read_until(ours, "42")
            os.write(ours, b"c\n")
            read_until(ours, "(Pdb)")
            os.write(ours, b"c\n")
            read_until(ours, "FAILED")
            assert process.wait(60) == 1
        finally:
            process.kill()


@pytest.mark.parametrize("waiting", ["in_a_task", "in_a_trigger"])
def test_ctrl_c_has_the_work_cancelled_and_tries_nothing_again(dags, waiting):
    (dags / "slow.py").write_text(SLOW)
    write_dag(dags, f'from slow import Slow\nSlow(task_id="{waiting}")')
    with subprocess.Popen(COMMAND, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            read_until(process.stdout.fileno(), "working")
            process.send_signal(signal.SIGINT)
            rest = process.communicate(timeout=60)[0].decode()
        finally:
            process.kill()
    assert (process.returncode, rest.split()) == (130, ["cancelled", "The", "run", "was", "interrupted."])


SLOW = """
import asyncio, time
from airflow.sdk import BaseOperator
from airflow.triggers.base import BaseTrigger

class Wait(BaseTrigger):
    def serialize(self):
        return "slow.Wait", {}
    async def run(self):
        print("working")
        yield await asyncio.sleep(600)
    async def on_kill(self):
        print("cancelled")

class Slow(BaseOperator):
    def execute(self, context):
        if self.task_id == "in_a_trigger":
            self.defer(trigger=Wait(), method_name="execute")
        print("working")
        time.sleep(600)
    def on_kill(self):
        print("cancelled")
"""
