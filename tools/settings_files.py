"""The settings table, as .env.example and as the blocks of docker-compose.yml that pass settings on."""

import re
from pathlib import Path

from stackkit import settings
from stackkit.settings.table import SECTIONS
from stackkit.version import VERSION

HEADING = """# Written by scripts/generate, from src/stackkit/settings/table.py.
# Every setting, with its default. None is needed: copy to .env only what you change, then run
# `scripts/stack up`. Put a value in single quotes if it holds $, # or a space.
"""
BLOCK = re.compile(r"(?m)^(x-(\w+)-settings: &\S+  # From the settings table\.\n)(?:  .*\n)*")


def env_example(root: Path) -> str:
    sections = [
        f"# ---- {title} ----\n" + "".join(f"# {each.meaning}\n# {each.name}={each.default}\n" for each in section)
        for title, section in SECTIONS.items()
    ]
    return "\n".join([HEADING, *sections, *(path.read_text() for path in root.glob("dags/samples/env.example"))])


def compose_file(root: Path) -> str:
    def block(match: re.Match[str]) -> str:
        given = [each for each in settings.ALL.values() if match[2] in each.given_to]
        return match[1] + "".join(f"  {each.name}: ${{{each.name}:-{each.default}}}\n" for each in given)

    text = re.sub(r"STACK_VERSION: \S+", f"STACK_VERSION: {VERSION}", (root / "docker-compose.yml").read_text())
    return BLOCK.sub(block, text)
