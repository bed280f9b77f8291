SELECT invoice_no, stock_code, description, quantity, unit_price, customer_id, country
FROM sales
WHERE sale_date = %(day)s
