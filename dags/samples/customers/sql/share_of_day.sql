-- All that a day gives to `customers`, and to whoever reads `customer_invoices`.
SELECT customer_id, invoice_no, revenue FROM customer_invoices WHERE sale_date = %(day)s
