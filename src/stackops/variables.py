"""Puts a deployment's own variables from .env into the environment. Each Python in the image does this as it starts.

Only the first in a container or a `docker exec` finds them, and its children inherit what it leaves them. So a
process that a twin's task starts does not get production's connections back.
"""

import os

FILE = "variables.json"  # In each of Airflow's shares of the secrets.


def load() -> None:
    given, path = os.environ.pop("STACK_VARIABLES", ""), os.environ.pop("STACK_VARIABLES_FILE", "")
    if given or os.access(path, os.R_OK):
        import json
        from pathlib import Path

        for name, value in json.loads(given or Path(path).read_bytes()).items():
            os.environ.setdefault(name, value)
