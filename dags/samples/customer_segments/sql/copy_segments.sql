COPY customer_segments (segment_date, customer_id, segment) FROM STDIN
