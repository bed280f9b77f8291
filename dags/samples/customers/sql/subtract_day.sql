-- Take out what the day added last time. An invoice stays an order while another day has it.
WITH removed AS (
    DELETE FROM customer_invoices WHERE sale_date = %(day)s RETURNING *
), share AS (
    SELECT
        customer_id,
        sum(revenue) AS revenue,
        count(*) FILTER (WHERE NOT starts_with(invoice_no, 'C') AND (
            SELECT count(*) FROM customer_invoices other
            WHERE (other.invoice_no, other.customer_id) = (removed.invoice_no, removed.customer_id)
                AND other.sale_date <> %(day)s
        ) = 0) AS orders
    FROM removed
    GROUP BY customer_id
)
UPDATE customers
SET orders = customers.orders - share.orders, revenue = customers.revenue - share.revenue
FROM share
WHERE customers.customer_id = share.customer_id
RETURNING customers.customer_id
