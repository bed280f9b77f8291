-- Copied from the record, to search by: the versions of code that the deciding run executed, separated by spaces.
ALTER TABLE stackkit.periods ADD COLUMN code text, ADD COLUMN has_figures boolean NOT NULL DEFAULT false;
CREATE INDEX ON stackkit.periods (dag_id, code) WHERE code IS NOT NULL;

-- Each version of a DAG's code that the keeper has seen, with the digest of each file.
CREATE TABLE stackkit.code_versions (
    dag_id text,
    version text,
    files jsonb NOT NULL,
    PRIMARY KEY (dag_id, version)
);
ALTER TABLE stackkit.judged_dags ADD COLUMN code text NOT NULL DEFAULT '';  -- The last of them.

-- Someone has declared that these two versions give the same results.
CREATE TABLE stackkit.harmless_changes (
    dag_id text,
    earlier text,
    later text,
    who text NOT NULL,
    declared_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (dag_id, earlier, later)
);
