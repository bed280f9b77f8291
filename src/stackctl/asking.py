"""Asking before a command overwrites something."""

import sys

from stackctl.errors import Problem


def confirm(yes: bool, warning: str = "") -> None:
    """Returns only if `--yes` was given, or the person at the terminal agrees."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise Problem(f"{warning} Add --yes to go ahead. Nothing was changed.".lstrip())
    try:
        answer = input(f"{warning} Go ahead? [y/N] ".lstrip())
    except EOFError:
        answer = ""
    if answer.strip().lower() not in ("y", "yes"):
        raise Problem("Nothing was changed.")
