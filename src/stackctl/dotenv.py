"""The settings, as Compose sees them: the environment, and behind it the file .env."""

import os
import re
from pathlib import Path

from stackkit.settings import env_file
from stackkit.settings.env_file import line


def read(path: Path) -> tuple[dict[str, str], list[int]]:
    """The file's values, and the numbers of the lines that are neither a setting nor a comment."""
    file = env_file.read(path)
    return file.values, file.malformed


def load(root: Path) -> dict[str, str]:
    return {name: value for name, value in (read(root / ".env")[0] | dict(os.environ)).items() if value}


def for_tasks(root: Path) -> dict[str, str]:
    """The variables in .env that the next start gives to DAG code."""
    return env_file.own_variables(env_file.read(root / ".env"), root).for_tasks


def remember(root: Path, values: dict[str, str], reason: str) -> None:
    """Put these into .env, so that plain Compose commands see them too."""
    path = root / ".env"
    present = read(path)[0]
    changed = {name: value for name, value in values.items() if present.get(name) != value}
    if not changed:
        return
    if not path.exists():
        path.touch(0o600)
        if os.geteuid() == 0:
            os.chown(path, root.stat().st_uid, root.stat().st_gid)

    def replace(entry: re.Match[str]) -> str:
        return line(entry["name"], changed[entry["name"]]) if entry["name"] in changed else entry[0]

    text = env_file.ENTRY.sub(replace, path.read_text("utf-8-sig"))
    if new := [f"{line(name, value)}\n" for name, value in changed.items() if name not in present]:
        text += f"\n# {reason}\n{''.join(new)}"
    with path.open("r+", encoding="utf-8") as file:  # Never empty meanwhile, and a link or an owner stays.
        file.write(text)
        file.truncate()
