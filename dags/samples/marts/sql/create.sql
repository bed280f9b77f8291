-- IF NOT EXISTS alone fails when two runs create at the same moment.
SELECT pg_advisory_xact_lock(hashtext('marts'));
CREATE SCHEMA IF NOT EXISTS marts;
CREATE TABLE IF NOT EXISTS {table} AS SELECT %(day)s::date AS day, query.* FROM (
{query}
) query WITH NO DATA;
CREATE INDEX IF NOT EXISTS {index} ON {table} (day)
