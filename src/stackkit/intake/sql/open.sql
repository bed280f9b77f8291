-- The entries with one of these outcomes that nothing but failures to reach the store has followed, newest first.
SELECT period
FROM intake_ledger AS entry
WHERE source = %(source)s
  AND outcome NOT IN ('loaded', 'unchanged', 'missing')  -- As in the index.
  AND outcome = ANY(%(outcomes)s)
  AND NOT EXISTS (
      SELECT FROM intake_ledger AS later
      WHERE (later.source, later.period) = (entry.source, entry.period)
        AND later.id > entry.id AND later.outcome <> 'unreachable'
  )
ORDER BY id DESC
LIMIT %(limit)s
