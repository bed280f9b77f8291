-- A period's versions, in the order in which they came.
SELECT id, sha256, stamp, files, problem, mismatch, vouched, as_rows, received_at, read_at, chosen_at,
       EXISTS (SELECT FROM intake_copies WHERE version_id = v.id) AS kept
FROM intake_versions v
WHERE source = %s AND period = %s
ORDER BY id
