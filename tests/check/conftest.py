from support.checking import dags  # noqa: F401
