"""A new pipeline: a folder under dags/, and its test."""

import keyword
import re
import sys
from datetime import date
from pathlib import Path

from stackctl.errors import Problem
from stackctl.product import Files
from stackctl.scaffold import render

# Folders whose contents can be imported beside dags/, and modules named unlike their packages.
ON_THE_PATH = ("plugins", "config", "tests")
OTHER_MODULES = {"airflow", "databricks", "dateutil", "google", "jwt", "opentelemetry", "psycopg2", "yaml"}


def files(root: Path, name: str, today: date) -> Files:
    """The pipeline's contents, by relative path."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name) or keyword.iskeyword(name):
        raise Problem(
            f"{name!r} cannot name a Python package. Use up to 40 small letters, digits and _, "
            "beginning with a letter, such as daily_orders."
        )
    if name.endswith("_test"):
        raise Problem(f"{name} would be taken for a twin. Choose a name that does not end in _test.")
    templates = {
        Path(f"dags/{name}/{name}_dag.py"): "dag.py",
        Path(f"dags/{name}/{name}_twin_dag.py"): "twin.py",
        Path(f"dags/{name}/report.py"): "report.py",
        Path(f"dags/{name}/README.md"): "pipeline.md",
        Path(f"tests/pipelines/test_{name}.py"): "test.py",
    }
    for path in (Path("dags", name), Path("dags", f"{name}.py"), *templates):
        if (root / path).exists():
            raise Problem(f"{path} exists already. Choose another name.")
    if path_with_id := _file_that_defines(root, name):
        raise Problem(f"{path_with_id} has a DAG called {name} already. Choose another name.")
    if name in _modules(root):
        raise Problem(f"Python has a module {name}, which would hide the pipeline. Choose another name.")
    return {str(path): render(each, name=name, today=str(today)).encode() for path, each in templates.items()}


def _file_that_defines(root: Path, name: str) -> Path | None:
    """By the file's text, so that no stack is needed. `stack check` also finds ids that are computed."""
    quoted = rf"""["']{name}(_test)?["']"""
    definition = re.compile(rf"(\bDAG|@dag)\(\s*(dag_id\s*=\s*)?{quoted}|@dag\b[^@]*?\bdef {name}\(".encode())
    for path in sorted((root / "dags").rglob("*.py")):
        if path.is_file() and definition.search(path.read_bytes()):
            return path.relative_to(root)
    return None


def _modules(root: Path) -> set[str]:
    locks = "".join(path.read_text("utf-8") for path in root.glob("requirements/*.txt"))
    packages = {name.replace("-", "_") for name in re.findall(r"(?m)^([\w-]+)==", locks)}
    entries = [path for folder in ON_THE_PATH for path in root.glob(f"{folder}/*")]
    ours = {path.stem for path in entries if path.is_dir() or path.suffix == ".py"}
    return {*sys.stdlib_module_names, *OTHER_MODULES, *packages, *ours, "stackctl", "stackkit", "stackops"}
