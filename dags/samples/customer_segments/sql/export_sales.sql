-- Spark's decimals hold 38 digits: here 20 before the point and 18 after it.
SELECT sale_date, invoice_no, customer_id, (quantity * unit_price)::numeric(38, 18) AS amount
FROM sales
WHERE sale_date <= %(day)s AND customer_id IS NOT NULL
