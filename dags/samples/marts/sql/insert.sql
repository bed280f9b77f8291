-- Two runs of one day would each miss the other's rows when they delete.
SELECT pg_advisory_xact_lock(hashtext(%(table)s), %(day)s::date - DATE '2000-01-01');
DELETE FROM {table} WHERE day = %(day)s;
INSERT INTO {table} {columns} SELECT %(day)s::date, query.* FROM (
{query}
) query
