DELETE FROM monthly_close WHERE month = %(day)s
