from support.backups import bundled_server, new_machine, outside, outside_18  # noqa: F401
