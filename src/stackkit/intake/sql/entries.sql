-- A period's entries, newest first. Those of release 0.1 have no token, and the keeper knows them by id and version.
SELECT outcome, version_id, version, sha256, row_count, total, detail, recorded_at,
       coalesce(token::text, concat(id, ' ', version))
FROM intake_ledger
WHERE source = %s AND period = %s
ORDER BY id DESC
