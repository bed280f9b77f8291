SELECT
    customer_id,
    min(sale_date),
    max(sale_date),
    count(DISTINCT invoice_no) FILTER (WHERE left(invoice_no, 1) <> 'C'),
    sum(quantity * unit_price)
FROM sales
WHERE customer_id IS NOT NULL
GROUP BY customer_id
