"""Do some steps for the newest day only."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.latest_only import LatestOnlyOperator
from airflow.sdk import DAG, CronDataIntervalTimetable, chain

from samples.patterns.arguments import pattern

with DAG(
    "pattern_latest_only",
    **pattern(__file__, schedule=CronDataIntervalTimetable("@daily", "UTC")),
    start_date=datetime(2015, 1, 1, tzinfo=UTC),
) as dag:
    chain(
        EmptyOperator(task_id="load_day"),
        LatestOnlyOperator(task_id="latest_only"),
        EmptyOperator(task_id="refresh_dashboard"),
    )
