"""What the first start, and a change of .env, write into Airflow's database."""

import json
import os
import subprocess
import sys

import pytest
from cryptography.fernet import Fernet
from werkzeug.security import check_password_hash

OLD, NEW = Fernet.generate_key().decode(), Fernet.generate_key().decode()


def start(changed, keys):
    environment = os.environ | {
        "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
        "AIRFLOW__CORE__FERNET_KEY": keys,
    }
    command = [sys.executable, "-m", "stackops.init.airflow_database"]
    subprocess.run(command, input=json.dumps(changed), text=True, env=environment, check=True)


def connection(password):
    return {"conn_type": "postgres", "host": "postgres", "password": password, "extra": {}}


def test_users_and_connections_follow_the_settings(metadata):
    first = {"connection/ours": connection("first"), "connection/repointed": connection("first")}
    start({"versions": [], "user/admin": {"role": "Admin", "password": "first"}, **first}, OLD)
    metadata.sql("UPDATE connection SET host = 'elsewhere' WHERE conn_id = 'repointed'")

    users = {"user/admin": None, "user/ada": {"role": "Admin", "password": "second"}}
    start({"fernet_key": NEW, **users, **dict.fromkeys(first, connection("second"))}, f"{NEW},{OLD}")

    stored = metadata.sql("SELECT conn_id, password FROM connection")
    assert {name: Fernet(NEW).decrypt(secret) for name, secret in stored} == {"ours": b"second", "repointed": b"first"}
    [(_, active, hashed), retired] = metadata.sql("SELECT username, active, password FROM ab_user ORDER BY 1")
    assert active and check_password_hash(hashed, "second")
    assert retired[:2] == ("admin", False) and not check_password_hash(retired[2], "first")


@pytest.mark.long
def test_an_account_that_is_named_as_the_admin_becomes_one(metadata):
    for role in ("Viewer", "Admin"):
        start({"user/ada": {"role": role, "password": "first"}}, OLD)
    assert ("Admin",) in metadata.sql("SELECT name FROM ab_role JOIN ab_user_role ON role_id = ab_role.id")
