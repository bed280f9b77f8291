-- Two runs of one day would each miss the other's rows when they delete.
SELECT pg_advisory_xact_lock(hashtext('traffic'))
