"""Tasks whose arguments name a connection that does not exist."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from stackkit.intake.sensor import FileSensor
from stackops.airflow_compat import lookups
from stackops.airflow_compat.dag_files import arguments_of
from stackops.check.findings import Finding, Unchecked
from stackops.check.known import Known
from stackops.check.parsing import Folder
from stackops.check.references import is_literal
from stackops.pipelines.outline import nearest

OF_THE_STACK = ("warehouse", "warehouse_test", "sftp_default", "databricks_default")  # Each start writes these.
# Many operators carry a default id that they never use, or can do without, as with aws_default. These they need.
NEEDED_DEFAULTS = {f"{kind}_default" for kind in ("fs", "ftp", "http", "mssql", "mysql", "postgres", "smtp", "ssh")}


def missing_connections(folder: Folder, known: Known) -> Iterator[Finding | Unchecked]:
    present = {*OF_THE_STACK, *known.declared.get("connection", ())}
    present |= known.database.connections if known.database else set()
    is_elsewhere, unchecked = cache(lookups.is_outside_the_database), {}
    for (_, conn_id), (parsed, task) in folder.first_uses(_named).items():
        try:
            if conn_id in present or is_elsewhere(conn_id):
                continue
        except Exception as error:  # Its message could hold a secret.
            unchecked[conn_id] = f"Looking it up outside Airflow's database failed with {type(error).__name__}."
            continue
        if not known.database:
            unchecked[conn_id] = Unchecked.why
            continue
        problem = f"There is no connection {conn_id!r}.{nearest(conn_id, present)}"
        fix = "Correct the id, declare it in config/airflow_settings.yaml, or add it under Admin, Connections."
        yield parsed.finding("connection", task, problem, fix)
    for why in dict.fromkeys(unchecked.values()):
        names = ", ".join(sorted(name for name in unchecked if unchecked[name] == why))
        yield Unchecked("connection", None, f"Whether these connections exist: {names}.", why)


def _named(task: Any) -> Iterator[str]:
    for name, value in arguments_of(task):
        named = name.endswith("conn_id") and is_literal(value) and value
        if named and (isinstance(task, FileSensor) or value in NEEDED_DEFAULTS or not value.endswith("_default")):
            yield value
