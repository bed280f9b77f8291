-- Days share customers, so they take turns. Readers are not held up.
SELECT pg_advisory_xact_lock(hashtext('customers'))
