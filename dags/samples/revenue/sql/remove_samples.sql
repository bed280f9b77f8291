SELECT pg_advisory_xact_lock(hashtext('revenue'));
DELETE FROM revenue_7d WHERE is_sample;
DELETE FROM monthly_close WHERE is_sample;
