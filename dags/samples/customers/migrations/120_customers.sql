CREATE TABLE customers (
    customer_id text PRIMARY KEY,
    first_seen date NOT NULL,
    last_seen date NOT NULL,
    orders integer NOT NULL,
    revenue numeric NOT NULL
);

-- What each day has added to `customers`, so that it can be taken out again.
CREATE TABLE customer_invoices (
    sale_date date NOT NULL,
    customer_id text NOT NULL,
    invoice_no text NOT NULL,
    revenue numeric NOT NULL,
    PRIMARY KEY (invoice_no, customer_id, sale_date)
);
CREATE INDEX ON customer_invoices (sale_date);
CREATE INDEX ON customer_invoices (customer_id, sale_date);
