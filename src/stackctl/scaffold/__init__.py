"""Writing a new deployment or pipeline."""

from pathlib import Path
from string import Template


def render(template: str, **values: str) -> str:
    text = (Path(__file__).parent / "templates" / f"{template}.tmpl").read_text("utf-8")
    return Template(text).substitute(values)
