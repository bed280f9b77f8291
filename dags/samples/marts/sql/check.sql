SELECT
    {conditions}
FROM {table} WHERE day = %(day)s
