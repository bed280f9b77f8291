-- What depends on what, and whether it is a part of that. Ids below 16384 are Postgres' own objects.
SELECT classid, objid, refclassid, refobjid, deptype <> 'n' FROM pg_depend WHERE objid >= 16384
