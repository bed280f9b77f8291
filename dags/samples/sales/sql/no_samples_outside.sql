-- Made-up rows may enter only the bundled warehouse.
SELECT 'invoice ' || invoice_no || ' is sample data, and this is not the bundled warehouse. Replace the file.'
FROM sales
WHERE current_setting('stack.bundled', true) IS DISTINCT FROM 'on'
  AND sale_date = %(period)s
  AND (starts_with(invoice_no, 'SAMPLE-') OR starts_with(invoice_no, 'CSAMPLE-') OR starts_with(customer_id, 'SAMPLE-'))
LIMIT 1
