"""Code in dags/ that the triggerer would have to import. It cannot, and that shows only when a task defers."""

import ast
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path

from airflow.sdk import AsyncCallback  # type: ignore[attr-defined]  # Its stub leaves that out.
from airflow.triggers.base import BaseTrigger

from stackops.check.findings import Finding
from stackops.check.parsing import Folder

FIX = "Move it to a module in plugins/, import it from there, and run: scripts/stack up"


def misplaced_triggers(folder: Folder) -> Iterator[Finding]:
    """From the files' text, since an operator may import its trigger only as it defers."""
    for file in sorted(folder.path.rglob("*.py")):
        is_test = file.name.startswith("test_") or file.name == "conftest.py"
        if not is_test and not any(part.startswith(".") for part in file.relative_to(folder.path).parts):
            for name in _triggers_in(file):
                problem = f"The trigger {name} is in dags/, where the triggerer cannot import it."
                yield Finding("trigger", folder.shown(file), None, None, problem, FIX)


def misplaced_callbacks(folder: Folder) -> Iterator[Finding]:
    for parsed in folder.without_twins():
        for callback in (alert.callback for alert in parsed.dag.deadline or ()):
            module, _, name = callback.path.rpartition(".")
            file = getattr(sys.modules.get(module), "__file__", None)
            if isinstance(callback, AsyncCallback) and file and Path(file).is_relative_to(folder.path):
                problem = f"Its deadline's callback {name} is in dags/, where the triggerer cannot import it."
                yield Finding("trigger", folder.shown(file), parsed.dag.dag_id, None, problem, FIX)


def _triggers_in(file: Path) -> Iterator[str]:
    try:
        text = file.read_bytes()
        nodes = list(ast.walk(ast.parse(text))) if b"trigger" in text.lower() else []
    except (OSError, SyntaxError, ValueError):  # If Airflow needs the file, that is an import error.
        return
    imported: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    for node in (each for each in nodes if isinstance(each, ast.ClassDef)):
        bases = (ast.unparse(base).partition(".") for base in node.bases)
        if any(_is_trigger(imported.get(first, first) + dot + rest) for first, dot, rest in bases):
            yield node.name


def _is_trigger(path: str) -> bool:
    try:
        return "trigger" in path.lower() and issubclass(pkgutil.resolve_name(path), BaseTrigger)
    except Exception:  # It is no class that can be imported. One of the same file has its own finding.
        return False
