-- First and last seen are the two ends of an index. Only a customer who has no row is summed
-- in full: a new one, or one whose row somebody deleted.
MERGE INTO customers
USING (
    SELECT
        id,
        (SELECT min(sale_date) FROM customer_invoices WHERE customer_id = id) AS first_seen,
        (SELECT max(sale_date) FROM customer_invoices WHERE customer_id = id) AS last_seen
    FROM unnest(%(customers)s::text[]) AS id
) seen ON customers.customer_id = seen.id
WHEN MATCHED AND seen.first_seen IS NULL THEN DELETE
WHEN MATCHED THEN UPDATE SET first_seen = seen.first_seen, last_seen = seen.last_seen
WHEN NOT MATCHED THEN INSERT (customer_id, first_seen, last_seen, orders, revenue) VALUES (
    seen.id,
    seen.first_seen,
    seen.last_seen,
    (
        SELECT count(DISTINCT invoice_no) FROM customer_invoices
        WHERE customer_id = seen.id AND NOT starts_with(invoice_no, 'C')
    ),
    (SELECT sum(revenue) FROM customer_invoices WHERE customer_id = seen.id)
)
