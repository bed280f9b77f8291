-- The only read of `sales`, so a load that commits meanwhile is seen whole or not at all.
WITH added AS (
    INSERT INTO customer_invoices (sale_date, customer_id, invoice_no, revenue)
    SELECT sale_date, customer_id, invoice_no, sum(quantity * unit_price)
    FROM sales
    WHERE sale_date = %(day)s AND customer_id IS NOT NULL
    GROUP BY sale_date, customer_id, invoice_no
    RETURNING *
), share AS (
    SELECT
        customer_id,
        sum(revenue) AS revenue,
        count(*) FILTER (WHERE NOT starts_with(invoice_no, 'C') AND (
            SELECT count(*) FROM customer_invoices other
            WHERE (other.invoice_no, other.customer_id) = (added.invoice_no, added.customer_id)
                AND other.sale_date <> %(day)s
        ) = 0) AS orders
    FROM added
    GROUP BY customer_id
), known AS (
    UPDATE customers
    SET orders = customers.orders + share.orders, revenue = customers.revenue + share.revenue
    FROM share
    WHERE customers.customer_id = share.customer_id
)
SELECT customer_id FROM share
