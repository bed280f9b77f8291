"""What a worker loads before it forks. A name that is gone would stop every worker."""

import subprocess
import sys

import pytest


@pytest.mark.slow
def test_a_worker_has_loaded_what_a_task_needs():
    code = "import sys, stackops.celery.worker as worker; worker.preload(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert {"airflow.sdk.execution_time.task_runner", "stackkit.twins.secrets", "pyarrow"} <= set(loaded.split())


@pytest.mark.slow
def test_a_task_builds_no_decoder_of_its_own():
    code = """
import pydantic, stackops.celery.worker as worker
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk.execution_time import comms, task_runner
worker.preload()
pydantic.TypeAdapter.__init__ = None
message = comms.CommsDecoder(socket=None).body_decoder.validate_python({"type": "OKResponse", "ok": True})
print(message.ok, task_runner._serialize_rendered_fields(BashOperator(task_id="a", bash_command="ls"))["bash_command"])
"""
    said = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert said.splitlines()[-1] == "True ls"
