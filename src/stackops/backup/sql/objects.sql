-- Each object that stands by itself, as opposed to a part of one, such as an index or an extension's function.
-- Extensions, publications and event triggers belong to the database as a whole, so their owner is given as NULL.
WITH found (classid, objid) AS (
    SELECT d.classid, d.objid FROM pg_depend d JOIN pg_namespace n ON n.oid = d.refobjid
    WHERE d.refclassid = 'pg_namespace'::regclass AND d.deptype = 'n'
      AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    UNION SELECT tableoid, oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'public')
    UNION SELECT tableoid, oid FROM pg_extension
    UNION SELECT tableoid, oid FROM pg_publication
    UNION SELECT tableoid, oid FROM pg_event_trigger
    UNION SELECT 'pg_largeobject'::regclass, oid FROM pg_largeobject_metadata
)
SELECT f.classid, f.objid, what.type, what.identity,
       -- The objects of the server's first superuser, whose id is 10, have no row in pg_shdepend.
       CASE WHEN what.type NOT IN ('extension', 'publication', 'event trigger')
            THEN pg_get_userbyid(coalesce(owner.refobjid, 10)) END
FROM found f
CROSS JOIN pg_identify_object(f.classid, f.objid, 0) what
LEFT JOIN pg_shdepend owner ON owner.classid = f.classid AND owner.objid = f.objid AND owner.deptype = 'o'
     AND owner.dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
WHERE NOT EXISTS (
    SELECT FROM pg_depend d
    WHERE d.classid = f.classid AND d.objid = f.objid AND d.objsubid = 0 AND d.deptype IN ('i', 'e')
)
