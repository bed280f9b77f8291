-- Customers with a made-up invoice are summed again from their other invoices, if they have any.
SELECT pg_advisory_xact_lock(hashtext('customers'));

WITH removed AS (
    DELETE FROM customer_invoices
    WHERE invoice_no ~ '^C?SAMPLE-' OR customer_id ~ '^SAMPLE-'
    RETURNING customer_id
)
DELETE FROM customers WHERE customer_id IN (SELECT customer_id FROM removed);

INSERT INTO customers (customer_id, first_seen, last_seen, orders, revenue)
SELECT
    customer_id,
    min(sale_date),
    max(sale_date),
    count(DISTINCT invoice_no) FILTER (WHERE NOT starts_with(invoice_no, 'C')),
    sum(revenue)
FROM customer_invoices invoices
WHERE NOT EXISTS (SELECT FROM customers WHERE customers.customer_id = invoices.customer_id)
GROUP BY customer_id;
