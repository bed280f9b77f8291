SELECT customer_id, first_seen, last_seen, orders, revenue FROM customers
