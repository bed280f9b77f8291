"""A DAG built from a list of tables: add one to tables.yml and it gets its tasks."""

from pathlib import Path

from airflow.sdk import DAG

import stackkit
from samples.marts.catalog import load_catalog
from samples.marts.tasks import add_tasks

HERE = Path(__file__).parent

with DAG(
    "marts",
    **stackkit.daily(
        sample_days=3,
        tags=["sample"],
        description="Reporting tables listed in YAML, ordered by what their SQL reads",
        doc_md=(HERE / "README.md").read_text(encoding="utf-8"),
    ),
) as dag:
    add_tasks(load_catalog(HERE / "tables.yml"))
