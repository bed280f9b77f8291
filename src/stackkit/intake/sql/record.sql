INSERT INTO intake_ledger (
    source, period, outcome, file, size, sha256, version, row_count, total, dag_id, run_id, detail
)
VALUES (
    %(source)s, %(period)s, %(outcome)s, %(file)s, %(size)s, %(sha256)s, %(version)s,
    %(row_count)s, %(total)s, %(dag_id)s, %(run_id)s, %(detail)s
)
RETURNING id
