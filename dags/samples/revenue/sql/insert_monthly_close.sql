INSERT INTO monthly_close (month, is_sample, orders, revenue)
SELECT
    %(day)s,
    (invoice_no ~ '^C?SAMPLE-' OR customer_id ~ '^SAMPLE-') IS TRUE AS is_sample,
    count(DISTINCT invoice_no) FILTER (WHERE NOT starts_with(invoice_no, 'C')),
    sum(quantity * unit_price)
FROM sales
WHERE sale_date >= %(day)s AND sale_date < %(day)s + interval '1 month'
GROUP BY is_sample
RETURNING is_sample, orders, revenue
