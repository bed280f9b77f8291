"""Records what a Variable tells it to. It has a file of its own, because a test edits the query that it reads."""

from decimal import Decimal
from pathlib import Path

from airflow.sdk import DAG, Variable, task

import stackkit

QUIET = {"default_args": {"retries": 0}, "is_paused_upon_creation": False, "tags": ["no-alerts"]}

with DAG("page_facts", **stackkit.daily(first_day="2999-01-01", deadline=None, **QUIET)):

    @task
    def work():
        rows = int(Variable.get(f"page_facts_{stackkit.business_day()}", default="1200"))
        stackkit.record(rows=rows, total=rows * Decimal("0.10"), note="<img src=x onerror=alert(1)>")
        stackkit.record(digest=stackkit.digest([(rows, Path(__file__).with_name("page_facts.sql").read_text())]))

    work()
