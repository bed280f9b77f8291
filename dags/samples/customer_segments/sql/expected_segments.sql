-- What the four notebooks compute, in plain SQL. The DAG does not use it; tests compare with it.
WITH habits AS (
    SELECT
        customer_id,
        max(sale_date) AS last_seen,
        count(DISTINCT invoice_no) FILTER (WHERE NOT starts_with(invoice_no, 'C')) AS orders,
        sum(quantity * unit_price) AS spend
    FROM sales
    WHERE sale_date <= %(day)s AND customer_id IS NOT NULL
    GROUP BY customer_id
), scores AS (
    SELECT
        customer_id,
        orders,
        1 + 5 * (rank() OVER (ORDER BY last_seen DESC) - 1) / count(*) OVER () AS recency,
        1 + 5 * (rank() OVER (ORDER BY orders DESC) - 1) / count(*) OVER () AS frequency,
        1 + 5 * (rank() OVER (ORDER BY spend DESC) - 1) / count(*) OVER () AS value
    FROM habits
)
SELECT
    customer_id,
    CASE
        WHEN orders = 0 THEN 'returns_only'
        WHEN recency <= 2 AND frequency <= 2 AND value <= 2 AND orders > 1 THEN 'champion'
        WHEN recency >= 4 AND value <= 2 THEN 'at_risk'
        WHEN value = 1 THEN 'big_spender'
        WHEN frequency <= 2 AND orders > 1 THEN 'loyal'
        WHEN recency <= 2 THEN 'recent'
        WHEN recency >= 4 THEN 'dormant'
        ELSE 'occasional'
    END AS segment
FROM scores
