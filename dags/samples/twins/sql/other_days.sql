SELECT DISTINCT sale_date FROM sales WHERE sale_date <> %(day)s ORDER BY sale_date
