-- One row for each cause that a person should hear of.
CREATE TABLE stackkit.alerts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL,
    key text NOT NULL,
    dag_id text,
    subject text NOT NULL,
    body text NOT NULL,
    patience interval NOT NULL,  -- If the cause is over within this time, nobody hears of it.
    raised_at timestamptz NOT NULL DEFAULT now(),
    seen_at timestamptz NOT NULL DEFAULT now(),
    release_at timestamptz NOT NULL,
    released boolean NOT NULL DEFAULT false,  -- It has been put into the outbox.
    dismissed boolean NOT NULL DEFAULT false,
    resolved_at timestamptz
);
CREATE UNIQUE INDEX ON stackkit.alerts (kind, key) WHERE resolved_at IS NULL;
CREATE INDEX ON stackkit.alerts (release_at) WHERE NOT released;

-- What each channel has yet to accept.
CREATE TABLE stackkit.alert_outbox (
    alert_id bigint REFERENCES stackkit.alerts ON DELETE CASCADE,
    channel text,
    queued_at timestamptz NOT NULL DEFAULT now(),
    tried_at timestamptz,
    problem text,
    PRIMARY KEY (alert_id, channel)
);

-- The failed runs that have been dealt with. A run that fails again has a new end.
CREATE TABLE stackkit.reported_runs (
    dag_id text,
    run_id text,
    ended_at timestamptz NOT NULL,
    alert_id bigint REFERENCES stackkit.alerts ON DELETE SET NULL,
    cause text,  -- Runs with one cause share an alert. Null if it failed only because a run that it waits for did.
    tasks jsonb NOT NULL,  -- Those that failed.
    PRIMARY KEY (dag_id, run_id)
);
CREATE INDEX ON stackkit.reported_runs (alert_id);

-- What ended or was late before this moment is history, and alerts nobody.
CREATE TABLE stackkit.alerts_began AS SELECT now() AS at;

-- For the UI and for `stack status`. What befalls single runs does not make the stack unhealthy.
CREATE VIEW stackkit.open_alerts AS
SELECT id, dag_id, subject, body, raised_at, undelivered,
       kind NOT IN ('failed', 'late', 'no_run', 'message') OR undelivered <> '' AS unhealthy
FROM stackkit.alerts a, LATERAL (
    SELECT coalesce(string_agg(channel || ': ' || problem, '; ' ORDER BY channel), '') AS undelivered
    FROM stackkit.alert_outbox WHERE alert_id = a.id
) AS outbox
WHERE NOT dismissed AND (released OR patience = '0') AND (resolved_at IS NULL OR undelivered <> '');
