-- Deletes the made-up rows. The ledger is told what each hour has left, and keeps the
-- file's version, so that a sample file still on the server is not taken for a new one.
WITH gone AS (
    DELETE FROM web_events
    WHERE event_id LIKE 'SAMPLE-%' OR visitor_id LIKE 'SAMPLE-%'
    RETURNING to_char(event_hour AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI"Z"') AS period
), hours AS (
    SELECT period, count(*) AS row_count FROM gone GROUP BY period
), copies AS (
    DELETE FROM intake_versions WHERE source = 'web_events' AND period IN (SELECT period FROM hours)
)
INSERT INTO intake_ledger (source, period, outcome, file, size, sha256, version, row_count, detail)
SELECT source, period, 'removed', file, size, sha256, version,
       accepted.row_count - hours.row_count, 'Sample rows were removed.'
FROM intake_accepted AS accepted JOIN hours USING (period)
WHERE source = 'web_events';
