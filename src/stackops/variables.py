"""Puts a deployment's own variables from .env into the environment. Each Python in the image does this as it starts.

Only the first in a container or a `docker exec` finds them, and its children inherit what it leaves them. So a
process that a twin's task starts does not get production's connections back.
"""

import os

FILE = "variables.json"  # In each of Airflow's shares of the secrets.
NO_PROXY = ("no_proxy", "NO_PROXY")
OWN_HOSTS = "localhost,127.0.0.1,airflow-apiserver,databricks,prometheus"


def load() -> None:
    given, path = os.environ.pop("STACK_VARIABLES", ""), os.environ.pop("STACK_VARIABLES_FILE", "")
    if given or os.access(path, os.R_OK):
        import json
        from pathlib import Path

        variables = json.loads(given or Path(path).read_bytes())
        for name, value in variables.items():
            os.environ.setdefault(name, value)
        if {"http_proxy", "all_proxy"} & set(map(str.lower, variables)):  # Or no task could report to the API server.
            lists = [os.environ[name] for name in NO_PROXY if os.environ.get(name)]
            os.environ.update(dict.fromkeys(NO_PROXY, "*" if "*" in lists else ",".join([*lists, OWN_HOSTS])))
