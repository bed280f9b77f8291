DELETE FROM revenue_7d WHERE day = %(day)s
