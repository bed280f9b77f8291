-- No key: the shop's files hold repeated lines, and each of them counts.
CREATE TABLE sales (
    sale_date   date NOT NULL,
    invoice_no  text NOT NULL,
    stock_code  text NOT NULL,
    description text,
    quantity    bigint NOT NULL,
    invoiced_at timestamp NOT NULL,  -- The shop's own clock.
    unit_price  numeric NOT NULL,
    customer_id text,
    country     text
);
CREATE INDEX ON sales (sale_date);
