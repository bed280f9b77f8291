-- Deletes the made-up rows. The ledger is told what each day has left, and keeps the
-- file's version, so that a sample file still on the server is not taken for a new one.
WITH gone AS (
    DELETE FROM sales
    WHERE invoice_no LIKE 'SAMPLE-%' OR invoice_no LIKE 'CSAMPLE-%' OR customer_id LIKE 'SAMPLE-%'
    RETURNING to_char(sale_date, 'YYYY-MM-DD') AS period, quantity * unit_price AS amount
), days AS (
    SELECT period, count(*) AS row_count, sum(amount) AS total FROM gone GROUP BY period
), copies AS (
    DELETE FROM intake_versions WHERE source = 'sales' AND period IN (SELECT period FROM days)
)
INSERT INTO intake_ledger (source, period, outcome, file, size, sha256, version, row_count, total, detail)
SELECT source, period, 'removed', file, size, sha256, version,
       accepted.row_count - days.row_count, accepted.total - days.total, 'Sample rows were removed.'
FROM intake_accepted AS accepted JOIN days USING (period)
WHERE source = 'sales';
