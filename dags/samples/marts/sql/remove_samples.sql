-- The tables exist only once the DAG has run, so they are looked up.
DO $$
DECLARE
    mart text;
BEGIN
    FOR mart IN
        SELECT table_name FROM information_schema.columns
        WHERE table_schema = 'marts' AND column_name = 'is_sample'
    LOOP
        EXECUTE format('DELETE FROM marts.%I WHERE is_sample', mart);
    END LOOP;
END $$;
