-- Spark's decimals hold 38 digits: here 20 before the point and 18 after it.
SELECT sale_date, invoice_no, customer_id, revenue::numeric(38, 18) AS amount
FROM customer_invoices
WHERE sale_date <= %(day)s
