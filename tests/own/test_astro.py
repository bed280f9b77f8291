"""An Astro project in a new deployment, by the manual. tests/stack/test_as_code.py has what needs a running stack."""

import re
import sys

import pytest

from stackctl import docker
from support.containers import image
from support.deployment import Deployment
from support.installing import run
from support.isolation import IMAGE_PREFIX, ROOT

pytestmark = [pytest.mark.long, pytest.mark.stack]

PROJECT = {
    "dags/report.py": """
import os
import shutil
from pathlib import Path

import humanfriendly
from airflow.sdk import DAG, task
from include.titles import TITLE

assert shutil.which("jq")
assert os.environ["OWN_REGION"] == "eu west"
assert Path("/usr/local/airflow/include/sql/report.sql").read_text() == "SELECT 1"

with DAG("report", description=TITLE):
    task(task_id="size", pool="reports")(lambda: humanfriendly.format_size(1))()
""",
    "include/titles.py": "TITLE = 'Report'\n",
    "include/sql/report.sql": "SELECT 1",
    "plugins/.gitkeep": "",
    "packages.txt": "# Tools\r\njq\r\n",
    "requirements.txt": "# Besides those of the image\nhumanfriendly\n",
    "airflow_settings.yaml": "airflow:\n  pools:\n    - pool_name: reports\n      pool_slot: 1\n",
    ".env": 'OWN_REGION="eu west"\n',
}


def test_its_dags_load_unchanged(tmp_path):
    for name, text in PROJECT.items():
        (path := tmp_path / "astro" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    init, _, *commands = re.search(r"(?s)```sh\n(.*?)```", (ROOT / "docs/astro.md").read_text())[1].splitlines()
    run(sys.executable, ROOT / "scripts/stack", *init.split()[1:], cwd=tmp_path)
    prefix = f"{IMAGE_PREFIX}-astro"
    bases = {"BASE_IMAGE": image("base"), "POSTGRES_IMAGE": image("postgres"), "REDIS_IMAGE": image("redis")}
    deployment = Deployment(tmp_path / "pipelines", source=None, IMAGE_PREFIX=prefix, **bases)
    try:
        without_a_start = [command for command in commands if not command.endswith((" up", " doctor"))]
        printed = run("sh", "-ec", "\n".join(without_a_start), cwd=deployment.root).stdout
        assert "No findings in 2 DAGs" in printed, printed
        assert "\nhumanfriendly==" in (deployment.root / "requirements/airflow.txt").read_text()
    finally:
        deployment.destroy()
        docker.run("rmi", f"{prefix}-airflow", check=False)
