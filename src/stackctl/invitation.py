"""The file that carries a remote worker's settings and secrets from `stack invite` to `stack join`."""

import json
from pathlib import Path
from typing import Any

from stackctl.errors import Problem
from stackctl.files import write_private

FORMAT = 1


def write(path: Path, settings: dict[str, str], secrets: Any) -> None:
    write_private(path, json.dumps({"format": FORMAT, "settings": settings, "secrets": secrets}, indent=1))


def read(path: Path) -> tuple[dict[str, str], Any]:
    try:
        invitation = json.loads(path.read_text())
        if invitation["format"] != FORMAT:
            raise Problem(f"{path} is from another release. Check out the main machine's commit here.")
        return dict(invitation["settings"]), invitation["secrets"]
    except OSError as error:
        raise Problem(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise Problem(f"{path} is not a whole invitation. Make one with: scripts/stack invite HOST") from None
