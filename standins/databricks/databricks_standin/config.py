"""The stand-in's settings and folders."""

import os
from dataclasses import dataclass, field
from pathlib import Path

PORT = 8000
TOKEN_FILE = Path("/run/secrets/databricks/token")
STATE = Path("/var/lib/databricks")
NOTEBOOKS = STATE / "workspace"
VOLUMES = STATE / "volumes"  # The image links /Volumes to it.
SCRATCH = STATE / "scratch"  # On the same file system, so that a finished upload is one rename.
EXISTING_CLUSTER = "local-shared"
USER = "airflow"
RUNTIME = "17.3.x-scala2.13"


@dataclass(frozen=True)
class Config:
    token: str = field(repr=False)
    browser_url: str
    cluster_start_seconds: float
    max_notebooks: int


def read() -> Config:
    try:
        token = TOKEN_FILE.read_text().strip()
    except OSError as error:
        raise SystemExit(f"Cannot read the API token: {error}. Start with scripts/stack up.") from None
    if not token:
        raise SystemExit(f"{TOKEN_FILE} is empty. The workspace does not start without a token.")
    url = os.environ.get("DATABRICKS_STANDIN_URL") or f"http://localhost:{PORT}"
    return Config(
        token=token,
        browser_url=url.rstrip("/"),
        cluster_start_seconds=_number("DATABRICKS_CLUSTER_START_SECONDS", default=2, least=0),
        max_notebooks=int(_number("DATABRICKS_MAX_NOTEBOOKS", default=4, least=1)),
    )


def _number(name: str, default: float, least: float) -> float:
    text = os.environ.get(name) or str(default)
    try:
        if least <= float(text) <= 3600:
            return float(text)
    except ValueError:
        pass
    raise SystemExit(f"{name} is {text!r}. Set it to a number from {least} to 3600.")
