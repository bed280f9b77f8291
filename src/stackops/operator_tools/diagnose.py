"""Prints, as JSON, one thing that `stack doctor` wants to know of Airflow."""

import json
import sys

from stackops import databases, errors
from stackops.airflow_compat import diagnosis
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault

QUESTIONS = {"import-errors": diagnosis.import_errors, "stuck-tasks": diagnosis.stuck_tasks}


def diagnose(url: str, question: str) -> None:
    with databases.connect(url, what="the metadata database") as database:
        print(json.dumps(QUESTIONS[question](database)))


if __name__ == "__main__":
    errors.run(lambda: diagnose(endpoints.metadata_url(Vault.load()), sys.argv[1]))
