-- Two runs of one day take turns.
SELECT pg_advisory_xact_lock(hashtext('customer_segments'), %(day)s::date - date '2000-01-01')
