"""How Postgres' own tools are told where to connect."""

import os

from psycopg.conninfo import conninfo_to_dict, make_conninfo


def libpq(url: str) -> tuple[str, dict[str, str]]:
    """A connection string and an environment for Postgres' tools, with no password on the command line."""
    parts = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    password = parts.pop("password", "")
    return make_conninfo("", **parts), os.environ | {"PGPASSWORD": password}
