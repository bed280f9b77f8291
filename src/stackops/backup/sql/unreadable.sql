-- Other roles' tables that pg_dump could not read, and what of theirs is built on those.
-- With rows_only, the definition can still be dumped, or comes with an extension.
WITH RECURSIVE theirs AS (
    SELECT c.oid, c.relkind, c.relnamespace, format('%I.%I', n.nspname, c.relname) AS name,
           c.relkind = 'S' OR EXISTS (
               SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'
           ) AS rows_only
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE NOT pg_has_role(c.relowner, 'USAGE') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
      AND c.relkind IN ('r', 'p', 'S', 'v', 'm')
), built_on (relation, base) AS (
    SELECT r.ev_class, d.refobjid FROM pg_rewrite r
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass
    UNION SELECT conrelid, confrelid FROM pg_constraint WHERE contype = 'f'
    UNION SELECT inhrelid, inhparent FROM pg_inherits
    UNION SELECT objid, refobjid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass
), left_out AS (
    SELECT oid, name, rows_only FROM theirs
    WHERE relkind IN ('r', 'p', 'S') AND (
        NOT has_schema_privilege(relnamespace, 'USAGE') OR NOT has_table_privilege(oid, 'SELECT')
        OR row_security_active(oid)
    )
    UNION
    SELECT t.oid, t.name, false FROM left_out l
    JOIN built_on b ON b.base = l.oid AND NOT l.rows_only
    JOIN theirs t ON t.oid = b.relation
)
SELECT name, bool_and(rows_only) FROM left_out GROUP BY name ORDER BY name
