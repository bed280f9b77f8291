"""Outside the two airflow_compat packages, the product uses only Airflow's public interface."""

import ast
import re

import pytest

from support.isolation import ROOT

PUBLIC = re.compile(
    r"""airflow\.(
        sdk\.\w+ | sdk\.(exceptions|bases|serde|module_loading)\..+
      | (providers|timetables|triggers\.base|listeners|policies|configuration|exceptions|utils\.state|utils\.types)\..+
      | plugins_manager\.AirflowPlugin
    )""",
    re.VERBOSE,
)
PRIVATE_MODULES_OF_THE_SDK = {"execution_time", "definitions", "api"}


def product_files(*suffixes):
    files = [file for folder in ("src", "dags") for file in (ROOT / folder).rglob("*") if file.suffix in suffixes]
    assert len(files) > 20
    return [file for file in files if "airflow_compat" not in file.parts]


def private_imports(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return [
        name
        for name in names
        if name.startswith("airflow.")
        and (not PUBLIC.fullmatch(name) or "._" in name or PRIVATE_MODULES_OF_THE_SDK & set(name.split(".")[2:3]))
    ]


@pytest.fixture(scope="module")
def tables_in():
    """A function from SQL, or Python with SQL in it, to Airflow's tables that it names."""
    from airflow.models import import_all_models
    from airflow.models.base import Base

    import_all_models()
    tables = "|".join([*Base.metadata.tables, r"ab_\w+", "alembic_version"])
    return re.compile(rf'\b(?:FROM|JOIN|UPDATE|INTO|TABLE|TRUNCATE)\s+(?:public\.)?"?({tables})\b(?![.(])').findall


def test_no_private_name_of_airflow_is_imported():
    assert private_imports("from airflow.sdk import DAG\nfrom airflow.providers.sftp.hooks.sftp import SFTPHook") == []
    for private in ("models import DagRun", "sdk import execution_time", "providers.sftp.hooks.sftp import _parse"):
        assert private_imports(f"def inside():\n    from airflow.{private}")

    found = {str(file.relative_to(ROOT)): private_imports(file.read_text()) for file in product_files(".py")}
    assert {file: names for file, names in found.items() if names} == {}
    assert [file for file in found if file.endswith("/private.py")] == []


@pytest.mark.slow
def test_no_sql_names_a_table_of_airflow(tables_in):
    assert tables_in("SELECT 1 FROM stackkit.progress JOIN\n  dag_run r USING (dag_id)") == ["dag_run"]

    found = {str(file.relative_to(ROOT)): tables_in(file.read_text()) for file in product_files(".py", ".sql")}
    assert {file: tables for file, tables in found.items() if tables} == {}
