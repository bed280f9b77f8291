-- Each different content that a period's file has had. The row stays when its copy expires.
CREATE TABLE intake_versions (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source      text NOT NULL,
    period      text NOT NULL,
    sha256      text,  -- Of the file, or of the list of files. NULL if it was too large to fetch.
    stamp       text NOT NULL,  -- Names, sizes and times on the server, to notice a change without a download.
    files       jsonb NOT NULL,
    problem     text,  -- Why it cannot be loaded, whatever is in it.
    mismatch    boolean NOT NULL DEFAULT false,  -- The problem is its .sha256.
    vouched     boolean NOT NULL DEFAULT false,  -- Each file came with a matching .sha256.
    as_rows     boolean NOT NULL DEFAULT false,  -- Its copy had expired, so the table's rows were saved in its place.
    received_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    read_at     timestamptz NOT NULL DEFAULT clock_timestamp(),  -- The last download.
    chosen_at   timestamptz,  -- By `stack accept`.
    kept_since  timestamptz DEFAULT clock_timestamp()  -- The retention counts from here. NULL without a copy.
);
CREATE INDEX ON intake_versions (source, period, id DESC);
CREATE INDEX ON intake_versions (kept_since) WHERE kept_since IS NOT NULL;

ALTER TABLE intake_ledger
    ADD version_id bigint,
    ADD lines_left_out bigint,
    ADD token uuid,  -- Unlike the id, it does not come a second time after a restore.
    DROP CONSTRAINT intake_ledger_outcome_check,
    ADD CONSTRAINT intake_ledger_outcome_check CHECK (outcome IN (
        'loaded', 'refused', 'missing', 'removed', 'unreachable', 'chosen',
        'changed', 'unchanged', 'broken_resend', 'bad_checksum', 'incomplete', 'unreadable'));
ALTER TABLE intake_ledger ALTER token SET DEFAULT gen_random_uuid();
CREATE INDEX ON intake_ledger (source, id DESC);
CREATE INDEX ON intake_ledger (source, outcome) WHERE outcome NOT IN ('loaded', 'unchanged', 'missing');

CREATE OR REPLACE VIEW intake_accepted AS
SELECT DISTINCT ON (source, period) *
FROM intake_ledger
WHERE outcome IN ('loaded', 'removed')
ORDER BY source, period, id DESC;

-- What is accepted so far becomes each period's first version. The retention of its copy begins now.
WITH first_versions AS (
    INSERT INTO intake_versions (source, period, sha256, stamp, files, received_at, kept_since)
    SELECT source, period, sha256, coalesce(version, ''),
           jsonb_build_array(jsonb_build_object('path', file, 'size', coalesce(size, 0), 'modified', NULL)),
           recorded_at,
           (SELECT now() FROM intake_copies c WHERE (c.source, c.period) = (a.source, a.period) LIMIT 1)
    FROM intake_accepted a
    WHERE outcome = 'loaded'
    RETURNING id, source, period
)
UPDATE intake_ledger l SET version_id = v.id
FROM first_versions v JOIN intake_accepted a USING (source, period)
WHERE l.id = a.id;

ALTER TABLE intake_copies
    ADD version_id bigint REFERENCES intake_versions ON DELETE CASCADE,
    ADD part integer NOT NULL DEFAULT 0,  -- Which of the version's files.
    DROP CONSTRAINT intake_copies_pkey;
UPDATE intake_copies c SET version_id = v.id FROM intake_versions v WHERE (v.source, v.period) = (c.source, c.period);
DELETE FROM intake_copies WHERE version_id IS NULL;  -- Copies of files that the ledger does not know.
ALTER TABLE intake_copies ADD PRIMARY KEY (version_id, part, position);

-- Sources that would overwrite each other. The keeper sees all DAGs and writes this; a load then refuses to start.
CREATE TABLE intake_conflicts (source text PRIMARY KEY, detail text NOT NULL);
