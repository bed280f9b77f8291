"""A new pipeline: a folder under dags/, and its test or its dbt project."""

import keyword
import re
import sys
from datetime import date
from pathlib import Path

from stackctl import locking
from stackctl.errors import Problem
from stackctl.product import Files
from stackctl.scaffold import render

# Folders whose contents can be imported beside dags/, and modules named unlike their packages.
ON_THE_PATH = ("plugins", "config", "tests")
OTHER_MODULES = {"airflow", "databricks", "dateutil", "google", "jwt", "opentelemetry", "psycopg2", "yaml"}

# Templates, by where they go.
PLAIN = {
    "dags/{0}/{0}_dag.py": "dag.py",
    "dags/{0}/{0}_twin_dag.py": "twin.py",
    "dags/{0}/report.py": "report.py",
    "dags/{0}/README.md": "pipeline.md",
    "tests/pipelines/test_{0}.py": "test.py",
}
WITH_DBT = {
    "dags/{0}/{0}_dag.py": "dbt/dag.py",
    "dags/{0}/{0}_twin_dag.py": "dbt/twin.py",
    "dags/{0}/README.md": "dbt/pipeline.md",
    "dags/{0}/.airflowignore": "dbt/airflowignore",
    "dags/{0}/dbt/.gitignore": "dbt/gitignore",
    "dags/{0}/dbt/dbt_project.yml": "dbt/dbt_project.yml",
    "dags/{0}/dbt/macros/replace_day.sql": "dbt/replace_day.sql",
    "dags/{0}/dbt/models/example/days.sql": "dbt/days.sql",
    "dags/{0}/dbt/models/example/weekdays.sql": "dbt/weekdays.sql",
    "dags/{0}/dbt/models/example/models.yml": "dbt/models.yml",
}


def files(root: Path, name: str, today: date, *, dbt: bool = False) -> Files:
    """The pipeline's contents, by relative path."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name) or keyword.iskeyword(name):
        raise Problem(
            f"{name!r} cannot name a Python package. Use up to 40 small letters, digits and _, "
            "beginning with a letter, such as daily_orders."
        )
    if name.endswith("_test"):
        raise Problem(f"{name} would be taken for a twin. Choose a name that does not end in _test.")
    if dbt and (name in ("dbt", "dbt_postgres", "public", "information_schema") or name.startswith("pg_")):
        raise Problem(f"The name is also the dbt project's and its schema's, and {name} is taken. Choose another name.")
    templates = {Path(path.format(name)): each for path, each in (WITH_DBT if dbt else PLAIN).items()}
    for path in (Path("dags", name), Path("dags", f"{name}.py"), *templates):
        if (root / path).exists():
            raise Problem(f"{path} exists already. Choose another name.")
    if path_with_id := _file_that_defines(root, name):
        raise Problem(f"{path_with_id} has a DAG called {name} already. Choose another name.")
    if name in _modules(root):
        raise Problem(f"Python has a module {name}, which would hide the pipeline. Choose another name.")
    written = {str(path): render(each, name=name, today=str(today)).encode() for path, each in templates.items()}
    return written | (locking.missing_dbt_files(root) if dbt else {})


def _file_that_defines(root: Path, name: str) -> Path | None:
    """By the file's text, so that no stack is needed. `stack check` also finds ids that are computed."""
    quoted = rf"""["']{name}(_test)?["']"""
    definition = re.compile(rf"(\bDAG|@dag)\(\s*(dag_id\s*=\s*)?{quoted}|@dag\b[^@]*?\bdef {name}\(".encode())
    for path in sorted((root / "dags").rglob("*.py")):
        if path.is_file() and definition.search(path.read_bytes()):
            return path.relative_to(root)
    return None


def _modules(root: Path) -> set[str]:
    locks = "".join(path.read_text("utf-8") for path in root.glob("requirements/*.txt") if path.stem != "dbt")
    packages = {name.replace("-", "_") for name in re.findall(r"(?m)^([\w-]+)==", locks)}
    entries = [path for folder in ON_THE_PATH for path in root.glob(f"{folder}/*")]
    ours = {path.stem for path in entries if path.is_dir() or path.suffix == ".py"}
    return {*sys.stdlib_module_names, *OTHER_MODULES, *packages, *ours, "stackctl", "stackkit", "stackops"}
