CREATE TABLE web_events (
    event_hour  timestamptz NOT NULL,
    event_id    text NOT NULL,
    occurred_at timestamptz NOT NULL,
    visitor_id  text NOT NULL,
    page        text NOT NULL,
    event_type  text NOT NULL
);
CREATE INDEX ON web_events (event_hour);
