"""The doctor's look at connections, on real servers."""

import json
import os
import subprocess
import sys


def probe(*switched_off, **connections):
    environment = os.environ | {"AIRFLOW_CONN_DATABRICKS_DEFAULT": "databricks://databricks"} | connections
    command = [sys.executable, "-m", "stackops.probes", *switched_off]
    output = subprocess.check_output(command, env=environment, text=True)
    return {each["conn_id"]: each for each in json.loads(output.splitlines()[-1])}


def test_working_and_unused_connections_are_fine(warehouse, sftp_server):
    found = {name: (each["what"], each["fix"]) for name, each in probe("databricks").items()}
    assert found == {
        "warehouse": ("works", ""),
        "sftp_default": ("works", ""),
        "databricks_default": ("not in use", ""),
    }


def test_a_refused_login_has_a_cause_and_a_fix_but_no_password(warehouse, sftp_server):
    found = probe(
        "databricks",
        AIRFLOW_CONN_WAREHOUSE=f"postgresql://postgres:hunter2@{warehouse.partition('@')[2]}",
        AIRFLOW_CONN_SFTP_DEFAULT=json.dumps(json.loads(sftp_server.connection()) | {"login": "nobody"}),
    )
    assert "authentication failed" in found["warehouse"]["what"]
    assert "refused the login" in found["sftp_default"]["what"]
    assert found["warehouse"]["fix"] and found["sftp_default"]["fix"]
    assert "hunter2" not in str(found)
