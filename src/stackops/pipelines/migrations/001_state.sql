-- Our own tables in the metadata database. `airflow db clean` does not reach them.
CREATE SCHEMA stackkit;

-- What init last wrote to Airflow's tables, as digests.
CREATE TABLE stackkit.applied (name text PRIMARY KEY, stamp text NOT NULL);

-- The last finished run of each period.
CREATE TABLE stackkit.finished_runs (
    dag_id text,
    period_start timestamptz,
    run_id text NOT NULL,
    state text NOT NULL,
    ended_at timestamptz NOT NULL,
    tasks jsonb NOT NULL,
    PRIMARY KEY (dag_id, period_start)
);

-- What each link saw when it last looked.
CREATE TABLE stackkit.link_reads (
    dag_id text,
    period_start timestamptz,
    task_id text,
    link jsonb NOT NULL,
    upstream text NOT NULL,
    upstream_starts tstzrange NOT NULL,
    verdict text NOT NULL,
    message text NOT NULL,
    fingerprint text NOT NULL,
    read_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    unchecked boolean NOT NULL DEFAULT true,  -- The keeper has yet to compare it with the upstream.
    PRIMARY KEY (dag_id, period_start, task_id)
);
CREATE INDEX ON stackkit.link_reads (upstream, upper(upstream_starts));
CREATE INDEX ON stackkit.link_reads (dag_id) WHERE unchecked;

-- The version of a file for which a period was last run again.
CREATE TABLE stackkit.file_reruns (
    dag_id text,
    task_id text,
    period_start timestamptz,
    signature text NOT NULL,
    PRIMARY KEY (dag_id, task_id, period_start)
);

-- How far each of the keeper's slow chores has got.
CREATE TABLE stackkit.progress (name text PRIMARY KEY, up_to timestamptz NOT NULL);
