SELECT
    invoice_no,
    customer_id,
    country,
    starts_with(invoice_no, 'C') AS is_cancellation,
    (invoice_no ~ '^C?SAMPLE-' OR customer_id ~ '^SAMPLE-') IS TRUE AS is_sample,
    count(*) AS lines,
    sum(quantity * unit_price) AS revenue
FROM sales
WHERE sale_date = %(day)s
GROUP BY invoice_no, customer_id, country
