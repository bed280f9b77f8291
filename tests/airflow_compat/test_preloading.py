"""What a worker loads before it forks. A name that is gone would stop every worker."""

import subprocess
import sys

import pytest


@pytest.mark.slow
def test_a_worker_has_loaded_what_a_task_needs():
    code = "import sys, stackops.celery.worker as worker; worker.preload(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert {"airflow.sdk.execution_time.task_runner", "stackkit.twins.secrets", "pyarrow"} <= set(loaded.split())
