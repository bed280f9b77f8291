SELECT
    country,
    is_sample,
    count(DISTINCT invoice_no) FILTER (WHERE NOT is_cancellation) AS orders,
    sum(revenue) AS revenue
FROM marts.invoices
WHERE day = %(day)s
GROUP BY country, is_sample
