# Tables that marts may read, each with the DAG that loads it (null for one that needs no waiting).
sources:
  sales: sales

# In any order. Each is built as marts.<name>, from tables/<name>.sql.
tables:
  - name: daily_summary
    checks:
      - best_product_revenue IS NOT NULL

  - name: country_sales
    checks:
      - orders >= 0

  - name: invoices
    checks:
      - lines > 0
      - revenue IS NOT NULL

  - name: product_sales
    checks:
      - stock_code IS NOT NULL
