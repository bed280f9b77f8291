-- A period's key is its local date, written as midnight UTC, if its DAG runs at most once a day, and otherwise its
-- logical date. So a day keeps its rows when the time of day or the time zone changes.

-- What ran for each period and how it stands. Only the keeper writes here.
CREATE TABLE stackkit.periods (
    dag_id text,
    period_key timestamptz,
    record jsonb NOT NULL,
    state text NOT NULL,
    details jsonb NOT NULL DEFAULT '{}',
    -- Copied from the two documents, to search by.
    run_id text,
    ended_at timestamptz,
    under_way boolean NOT NULL DEFAULT false,
    requested boolean NOT NULL DEFAULT false,
    will_rerun boolean NOT NULL DEFAULT false,
    ready boolean NOT NULL DEFAULT false,
    judge_again_at timestamptz,
    PRIMARY KEY (dag_id, period_key)
);
CREATE INDEX ON stackkit.periods (dag_id, period_key) WHERE state NOT IN ('done', 'skipped');
CREATE INDEX ON stackkit.periods (dag_id, period_key) WHERE under_way;
CREATE INDEX ON stackkit.periods (dag_id, period_key) WHERE requested;
CREATE INDEX ON stackkit.periods (dag_id, period_key) WHERE will_rerun;
CREATE INDEX ON stackkit.periods (dag_id, period_key) WHERE ready;
CREATE INDEX ON stackkit.periods (judge_again_at) WHERE judge_again_at IS NOT NULL;
CREATE INDEX ON stackkit.periods (ended_at) WHERE state = 'failed';

-- The links and schedules by which each DAG's periods were judged.
CREATE TABLE stackkit.judged_dags (dag_id text PRIMARY KEY, signature text NOT NULL);

-- Runs that changed in the last minutes and are on record already.
CREATE TABLE stackkit.seen_runs (id bigint PRIMARY KEY, updated_at timestamptz NOT NULL);

-- Each link's last look. It becomes part of the period's record.
CREATE TABLE stackkit.link_looks (
    dag_id text,
    run_id text,
    task_id text,
    upstream text NOT NULL,
    verdict text NOT NULL,
    looked_at timestamptz NOT NULL,
    PRIMARY KEY (dag_id, run_id, task_id)
);

-- A backfill, or a Re-run on the page.
CREATE TABLE stackkit.plans (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    dag_id text NOT NULL,
    ordered jsonb NOT NULL,
    periods jsonb NOT NULL,
    paused text[] NOT NULL,
    who text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    outcome text
);
CREATE INDEX ON stackkit.plans (id) WHERE outcome IS NULL;

-- The keeper's queue.
CREATE TABLE stackkit.requests (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    dag_id text NOT NULL,
    period_key timestamptz NOT NULL,
    plan_id bigint REFERENCES stackkit.plans ON DELETE CASCADE,
    reason text NOT NULL,
    who text NOT NULL,
    conf jsonb,
    any_run_will_do boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at timestamptz
);
CREATE INDEX ON stackkit.requests (dag_id, period_key);
CREATE INDEX ON stackkit.requests (dag_id, period_key) WHERE started_at IS NULL;
CREATE INDEX ON stackkit.requests (plan_id);

CREATE TABLE stackkit.held_files (
    dag_id text,
    task_id text,
    period_key timestamptz,
    reason text NOT NULL,
    PRIMARY KEY (dag_id, task_id, period_key)
);

CREATE TABLE stackkit.dag_problems (
    dag_id text,
    topic text,
    reason text NOT NULL,
    since timestamptz NOT NULL DEFAULT clock_timestamp(),
    noted_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (dag_id, topic)
);

-- Written by a restore of one database alone, which may have created them already.
CREATE TABLE IF NOT EXISTS stackkit.restores (
    part text NOT NULL, taken_at timestamptz NOT NULL, restored_at timestamptz NOT NULL
);
CREATE TABLE IF NOT EXISTS stackkit.forgotten_runs (
    dag_id text NOT NULL, logical_date timestamptz NOT NULL, restored_at timestamptz NOT NULL
);

INSERT INTO stackkit.progress VALUES ('following since', clock_timestamp());

-- The rest carries over the earlier tables. They went by a period's start, and noted each daily DAG's time zone.
CREATE TEMPORARY TABLE zones ON COMMIT DROP AS
SELECT dag_id, zone, zone IN (SELECT name FROM pg_timezone_names) AS known
FROM stackkit.progress,
     split_part(name, '/', 2) AS dag_id,
     substring(name FROM '^schedule/[^/]+/(?:\S+ ){4,5}[^/]+(?:/\d+[^/]*)?/(.+)$') AS zone
WHERE starts_with(name, 'schedule/');

CREATE FUNCTION pg_temp.key_of(text, timestamptz) RETURNS timestamptz LANGUAGE sql AS $$
    SELECT coalesce((
        SELECT date_trunc('day', CASE
            WHEN known THEN $2 AT TIME ZONE zone
            WHEN zone ~ '^-?\d+$' THEN $2 AT TIME ZONE 'UTC' + make_interval(secs => CAST(zone AS integer))
            ELSE $2 AT TIME ZONE 'UTC' + interval '12 hours'
        END) AT TIME ZONE 'UTC' FROM zones WHERE dag_id = $1 LIMIT 1
    ), $2)
$$;

INSERT INTO stackkit.periods (dag_id, period_key, record, state, run_id, ended_at)
SELECT DISTINCT ON (dag_id, period_key) dag_id, period_key, jsonb_build_object('finished', jsonb_build_object(
    'run_id', run_id,
    'state', state,
    'ended', extract(epoch FROM ended_at),
    'tasks', (
        SELECT coalesce(jsonb_object_agg(key, jsonb_build_array(
            value -> 'states',
            CASE WHEN value -> 'states' ?| '{success,failed}' THEN value -> 'ended' END,
            value -> 'ended'
        )), '{}') FROM jsonb_each(f.tasks)
    ),
    'reads', (
        SELECT coalesce(jsonb_object_agg(
            task_id, jsonb_build_array(upstream, verdict, extract(epoch FROM read_at))
        ), '{}') FROM stackkit.link_reads l WHERE (l.dag_id, l.period_start) = (f.dag_id, f.period_start)
    )
)), 'unknown', run_id, ended_at
FROM stackkit.finished_runs f, pg_temp.key_of(dag_id, period_start) AS period_key
ORDER BY dag_id, period_key, ended_at DESC;

CREATE TABLE stackkit.file_versions (
    dag_id text,
    task_id text,
    period_key timestamptz,
    signature text NOT NULL,  -- Of the file for which the period was last run again.
    PRIMARY KEY (dag_id, task_id, period_key)
);
INSERT INTO stackkit.file_versions
SELECT dag_id, task_id, pg_temp.key_of(dag_id, period_start), signature FROM stackkit.file_reruns
ON CONFLICT DO NOTHING;

DROP FUNCTION pg_temp.key_of;
DROP TABLE stackkit.finished_runs, stackkit.link_reads, stackkit.file_reruns;
DELETE FROM stackkit.progress WHERE starts_with(name, 'schedule/');
