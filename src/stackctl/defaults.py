"""The defaults that `stack init` may change. They stand in docker-compose.yml, since git ignores .env."""

import re
from pathlib import Path

CHOSEN = ("IMAGE_PREFIX", "SFTP_STANDIN", "DATABRICKS_STANDIN")
REFERENCE = re.compile(r"(?<!\$)\$\{(\w+)(?::?-([^}]*))?[^}]*\}")


def chosen_at_init(root: Path) -> dict[str, str]:
    path = root / "docker-compose.yml"
    found = REFERENCE.findall(path.read_text("utf-8")) if path.exists() else []
    return {name: default for name, default in found if name in CHOSEN and default}
