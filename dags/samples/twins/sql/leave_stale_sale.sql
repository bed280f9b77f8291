WITH removed AS (DELETE FROM sales WHERE sale_date = %(day)s)
INSERT INTO sales (sale_date, invoice_no, stock_code, quantity, invoiced_at, unit_price, country)
VALUES (%(day)s, 'STALE', 'STALE', 0, %(day)s, 0, 'STALE')
