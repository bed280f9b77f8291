INSERT INTO revenue_7d (day, is_sample, orders, revenue)
SELECT
    %(day)s,
    (invoice_no ~ '^C?SAMPLE-' OR customer_id ~ '^SAMPLE-') IS TRUE AS is_sample,
    count(DISTINCT invoice_no) FILTER (WHERE NOT starts_with(invoice_no, 'C')),
    sum(quantity * unit_price)
FROM sales
WHERE sale_date BETWEEN %(day)s - 6 AND %(day)s
GROUP BY is_sample
RETURNING is_sample, orders, revenue
