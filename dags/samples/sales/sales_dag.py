"""Loads each day's sales file from SFTP into the table `sales`.

A late or corrected file runs its day again by itself. The table `intake_ledger` records every load.
"""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

import stackkit
from samples.sales.source import SALES

with DAG(
    "sales", **stackkit.daily(sample_days=3, is_paused_upon_creation=False, tags=["sample"], doc_md=__doc__)
) as dag:
    SALES.wait() >> SALES.load() >> SALES.check() >> EmptyOperator(task_id="done")
