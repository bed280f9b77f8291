SELECT pg_advisory_xact_lock(hashtext('traffic'));
DELETE FROM traffic WHERE is_sample;
