WITH expired AS (
    UPDATE intake_versions SET kept_since = NULL
    WHERE id IN (
        SELECT id FROM intake_versions
        WHERE kept_since < now() - make_interval(days => %s)
        LIMIT 500  -- A short transaction. The next round takes the rest.
        FOR UPDATE SKIP LOCKED
    )
    RETURNING id
)
DELETE FROM intake_copies WHERE version_id IN (SELECT id FROM expired)
