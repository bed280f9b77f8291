"""How the `dbt` program is called. It has a Python of its own, and writes nothing into the project."""

import json
import os
import shutil
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from stackkit.periods import Period

DAY_VARIABLES = ("business_day", "last_day", "period_start", "period_end")
# By libpq's keywords. The others reach dbt as libpq's own environment variables.
IN_THE_PROFILE = {
    "host": "STACKKIT_DBT_HOST",
    "port": "STACKKIT_DBT_PORT",
    "user": "STACKKIT_DBT_USER",
    "password": "DBT_ENV_SECRET_PASSWORD",
    "dbname": "STACKKIT_DBT_DATABASE",
}


class DbtError(Exception):
    pass


def program() -> str:
    if not (found := shutil.which("dbt")):
        raise DbtError(
            "dbt is not installed in this image. Run `scripts/stack up` if there is a requirements/dbt.txt, "
            "and else: scripts/stack add-package dbt-postgres"
        )
    return found


def day_variables(period: Period) -> dict[str, str]:
    last_day = max(period.day, period.local_end.date() - timedelta(days=1))
    values = (period.day, last_day, period.local_start, period.local_end)
    return {name: value.isoformat() for name, value in zip(DAY_VARIABLES, values, strict=True)}


def session_zone(period: Period, options: Mapping[str, str]) -> dict[str, str]:
    """So that `created_at::date` gives the business day. A zone in the connection's own options comes first."""
    if isinstance(period.zone, ZoneInfo) and "timezone" not in options.get("PGOPTIONS", "").lower():
        return {"PGTZ": period.zone.key}
    return {}


def command_line(subcommand: str, project: Path, output: Path, variables: Mapping[str, object]) -> list[str]:
    return [
        *(program(), subcommand, f"--project-dir={project}", f"--vars={json.dumps(variables, default=str)}"),
        *(f"--profiles-dir={Path(__file__).parent}", "--profile=stackkit", "--target=prod"),
        *(f"--target-path={output}", f"--log-path={output}", "--log-level-file=none"),
        *("--write-json", "--no-use-colors", "--no-send-anonymous-usage-stats"),
    ]


def environment(login: Mapping[str, str], schema: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    profile = {variable: login[keyword] for keyword, variable in IN_THE_PROFILE.items()}
    return inherited | profile | {"STACKKIT_DBT_SCHEMA": schema, "DO_NOT_TRACK": "1", "PYTHONUNBUFFERED": "1"}
