"""Runs the tools for sources' files. They need the DAGs, the connections and the ledger, as only the keeper has."""

import argparse
import subprocess
from typing import Any

from stackctl.stack import Stack


def tool(stack: Stack, name: str, *args: str, **options: Any) -> subprocess.CompletedProcess[str]:
    settings = ["AIRFLOW__LOGGING__LOGGING_LEVEL=ERROR", "_AIRFLOW_PROCESS_CONTEXT=server"]
    module = f"stackops.operator_tools.{name}"
    return stack.exec("airflow-keeper", "env", *settings, "python", "-m", module, *args, **options)


def add_period_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="the source's name, as in the ledger")
    parser.add_argument("period", metavar="DAY", help="such as 2026-03-01, or for an hour in UTC 2026-03-01T05")
