DELETE FROM traffic WHERE day = %(day)s
