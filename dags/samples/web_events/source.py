"""The web site's hourly file. A quiet hour has none."""

from pathlib import Path

from stackkit import Column, Source

WEB_EVENTS = Source(
    "web_events",
    "/web_events/web_events_%Y-%m-%dT%H.csv",
    [
        Column("event_id", "event_id", "identifier"),
        Column("occurred_at", "occurred_at", "timestamp"),
        Column("visitor_id", "visitor_id", "identifier"),
        Column("page", "page"),
        Column("event_type", "event_type"),
    ],
    table="web_events",
    partition="event_hour",
    period_column="occurred_at",
    checks=[Path(__file__).parent / "sql" / "no_samples_outside.sql"],
    archive="archive/web_events/%Y-%m-%d/%H.parquet",
    optional=True,
)
