-- Foreign keys and triggers, each with its table and the statement that drops it.
SELECT tableoid, oid, conrelid, format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I;', conrelid::regclass, conname)
FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
UNION ALL
SELECT tableoid, oid, tgrelid, format('DROP TRIGGER IF EXISTS %I ON %s;', tgname, tgrelid::regclass)
FROM pg_trigger WHERE NOT tgisinternal AND tgparentid = 0
