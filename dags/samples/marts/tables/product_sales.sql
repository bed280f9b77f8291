SELECT
    stock_code,
    (invoice_no ~ '^C?SAMPLE-' OR customer_id ~ '^SAMPLE-') IS TRUE AS is_sample,
    sum(quantity) AS units,
    sum(quantity * unit_price) AS revenue
FROM sales
WHERE sale_date = %(day)s
GROUP BY stock_code, is_sample
