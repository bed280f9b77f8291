"""Loads each hour's web events into the table `web_events` and into a Parquet archive.

An hour with no file is skipped. If its file comes later, the hour runs again by itself.
"""

from airflow.sdk import DAG

import stackkit
from samples.web_events.source import WEB_EVENTS

with DAG(
    "web_events",
    **stackkit.hourly(sample_days=1, is_paused_upon_creation=False, tags=["sample"], doc_md=__doc__),
) as dag:
    WEB_EVENTS.wait() >> [WEB_EVENTS.load(), WEB_EVENTS.write_archive()] >> WEB_EVENTS.check()
