WITH totals AS (
    SELECT is_sample, count(country) AS countries, sum(orders) AS orders, sum(revenue) AS revenue
    FROM marts.country_sales
    WHERE day = %(day)s
    GROUP BY is_sample
), best AS (
    SELECT DISTINCT ON (is_sample) is_sample, stock_code, revenue
    FROM marts.product_sales
    WHERE day = %(day)s
    ORDER BY is_sample, revenue DESC, stock_code
)
SELECT
    is_sample,
    totals.countries,
    totals.orders,
    totals.revenue,
    best.stock_code AS best_product,
    best.revenue AS best_product_revenue
FROM totals
LEFT JOIN best USING (is_sample)
