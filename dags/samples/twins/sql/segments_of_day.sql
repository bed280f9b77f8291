SELECT customer_id, segment FROM customer_segments WHERE segment_date = %(day)s
