CREATE TABLE customer_segments (
    segment_date date NOT NULL,
    customer_id text NOT NULL,
    segment text NOT NULL,
    PRIMARY KEY (segment_date, customer_id)
);
