-- Two runs of one period would each miss the other's rows when they delete.
SELECT pg_advisory_xact_lock(hashtext('revenue'))
