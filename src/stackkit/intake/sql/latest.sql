-- The last entry of each period, apart from outcomes that are not asked for.
SELECT DISTINCT ON (period) period, id, outcome, version, sha256, row_count, total, detail
FROM intake_ledger
WHERE source = %(source)s
  AND period = ANY(%(periods)s)
  AND (%(outcomes)s::text[] IS NULL OR outcome = ANY(%(outcomes)s))
ORDER BY period, id DESC
