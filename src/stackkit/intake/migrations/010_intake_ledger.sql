-- What happened to each file. Rows are only ever added; docs/files.md explains the outcomes.
CREATE TABLE intake_ledger (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source      text NOT NULL,
    period      text NOT NULL,  -- 2010-12-01, or for an hour 2010-12-01T05:00Z
    outcome     text NOT NULL CHECK (outcome IN (
                    'loaded', 'refused', 'missing', 'removed',
                    'changed', 'unchanged', 'broken_resend', 'bad_checksum')),
    file        text NOT NULL,
    size        bigint,
    sha256      text,
    version     text,  -- Names, sizes and times on the server, to notice a change without a download.
    row_count   bigint,
    total       numeric,
    dag_id      text,
    run_id      text,
    detail      text,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON intake_ledger (source, period, id DESC);

-- What each period's rows in the source's table should be.
CREATE VIEW intake_accepted AS
SELECT DISTINCT ON (source, period) *
FROM intake_ledger
WHERE outcome IN ('loaded', 'removed')
ORDER BY source, period, id DESC;

-- The accepted file, compressed. A hash cannot tell whether a shorter file is its beginning.
CREATE TABLE intake_copies (
    source   text NOT NULL,
    period   text NOT NULL,
    position integer NOT NULL,
    size     integer NOT NULL,
    zstd     bytea NOT NULL,
    PRIMARY KEY (source, period, position)
);
ALTER TABLE intake_copies ALTER zstd SET STORAGE EXTERNAL;
