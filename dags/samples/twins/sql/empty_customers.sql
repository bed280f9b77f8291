TRUNCATE customers, customer_invoices
