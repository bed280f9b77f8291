DELETE FROM customer_segments WHERE segment_date = %(day)s
