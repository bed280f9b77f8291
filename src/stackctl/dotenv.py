"""The settings, as Compose sees them: the environment, and behind it the file .env."""

import os
import re
from pathlib import Path

LINE = re.compile(
    r"""\s*(?:export\s+)?(?P<name>\w+)\s*=\s*
        (?:"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>[^']*)'|(?P<bare>[^"'\s].*?|))(?:\s+\#.*)?\s*""",
    re.VERBOSE,
)


def read(path: Path) -> tuple[dict[str, str], list[int]]:
    """The file's values, and the numbers of the lines that are neither a setting nor a comment."""
    values, malformed = {}, []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines() if path.exists() else [], 1):
        if match := LINE.fullmatch(line):
            values[match["name"]] = match["double"] or match["single"] or match["bare"] or ""
        elif line.strip() and not line.lstrip().startswith("#"):
            malformed.append(number)
    return values, malformed


def load(root: Path) -> dict[str, str]:
    return {name: value for name, value in (read(root / ".env")[0] | dict(os.environ)).items() if value}


def remember(root: Path, values: dict[str, str], reason: str) -> None:
    """Add to .env what it lacks, so that plain Compose commands see it too."""
    path = root / ".env"
    present = read(path)[0]
    if new := [f"{name}={value}\n" for name, value in values.items() if present.get(name) != value]:
        if not path.exists():
            path.touch(0o600)
            if os.geteuid() == 0:
                os.chown(path, root.stat().st_uid, root.stat().st_gid)
        with path.open("a") as file:
            file.write(f"\n# {reason}\n{''.join(new)}")
