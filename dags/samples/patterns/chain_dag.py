"""A line of tasks, a fan-out and a fan-in."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, chain, cross_downstream

from samples.patterns.arguments import pattern

with DAG("pattern_chain", **pattern(__file__)) as dag:
    start = EmptyOperator(task_id="start")
    fetch = [EmptyOperator(task_id=f"fetch_{source}") for source in ("sales", "stock")]
    clean = [EmptyOperator(task_id=f"clean_{source}") for source in ("sales", "stock")]
    reports = [EmptyOperator(task_id=f"report_{topic}") for topic in ("margin", "turnover")]
    publish = EmptyOperator(task_id="publish")
    announce = EmptyOperator(task_id="announce")

    chain(start, fetch, clean)  # Two lists are paired: each source keeps its own line.
    cross_downstream(clean, reports)  # Each report needs every source.
    chain(reports, publish, announce)
