INSERT INTO intake_ledger (
    source, period, outcome, file, size, sha256, version, version_id,
    row_count, total, lines_left_out, dag_id, run_id, detail
)
VALUES (
    %(source)s, %(period)s, %(outcome)s, %(file)s, %(size)s, %(sha256)s, %(stamp)s, %(version_id)s,
    %(row_count)s, %(total)s, %(lines_left_out)s, %(dag_id)s, %(run_id)s, %(detail)s
)
