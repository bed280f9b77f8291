from support.alert_keeper import keeper  # noqa: F401
