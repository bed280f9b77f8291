-- A file that still waits for a run or a person keeps its copy: it may be the only one.
WITH expired AS (
    UPDATE intake_versions SET kept_since = NULL
    WHERE id IN (
        SELECT id FROM intake_versions v
        WHERE kept_since < now() - make_interval(days => %s)
          AND id IS DISTINCT FROM (
              SELECT CASE WHEN outcome NOT IN ('loaded', 'unchanged') THEN version_id END
              FROM intake_ledger l
              WHERE (l.source, l.period) = (v.source, v.period) AND version_id IS NOT NULL
              ORDER BY l.id DESC LIMIT 1
          )
        LIMIT 500  -- A short transaction. The next round takes the rest.
        FOR UPDATE SKIP LOCKED
    )
    RETURNING id
)
DELETE FROM intake_copies WHERE version_id IN (SELECT id FROM expired)
