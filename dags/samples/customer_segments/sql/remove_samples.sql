DELETE FROM customer_segments WHERE customer_id LIKE 'SAMPLE-%';
