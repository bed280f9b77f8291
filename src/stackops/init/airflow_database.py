"""Migrates Airflow's database, and writes the users and connections that arrive as JSON on standard input."""

import json
import sys
from typing import Any

from stackops.airflow_compat import provisioning


def main() -> None:
    changed = json.load(sys.stdin)

    def named(prefix: str) -> dict[str, Any]:
        return {name.removeprefix(prefix): value for name, value in changed.items() if name.startswith(prefix)}

    if "versions" in changed:
        provisioning.run_command("db", "migrate")
    if "fernet_key" in changed:
        provisioning.run_command("rotate-fernet-key")
    if (users := named("user/")) or "versions" in changed:
        provisioning.write_users(users)  # This also brings the roles up to date.
    provisioning.write_connections(named("connection/"), moved=named("target/"))


if __name__ == "__main__":
    main()
