"""Writes the files that are made from the code. A test fails if one of them is out of date."""

from collections.abc import Callable
from pathlib import Path

from tools import api_reference, settings_files

GENERATED: dict[str, Callable[[Path], str]] = {
    ".env.example": settings_files.env_example,
    "docker-compose.yml": settings_files.compose_file,
    "docs/api.md": api_reference.page,
}

if __name__ == "__main__":
    root = Path(__file__).parents[1]
    for name, make in GENERATED.items():
        (root / name).write_text(make(root))
