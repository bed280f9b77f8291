"""Writes into Airflow's database what the stack starts with: its schema, users and connections."""

import json
import secrets
import sys
from typing import Any

from airflow.cli.cli_parser import get_parser
from airflow.models import Connection
from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder
from airflow.utils.session import create_session
from sqlalchemy import delete, select


def run_command(*arguments: str) -> None:
    """An `airflow` command in this process, which saves loading Airflow again."""
    parsed = get_parser().parse_args(arguments)
    parsed.func(parsed)


def write_users(users: dict[str, Any]) -> None:
    with get_application_builder() as builder:
        manager = builder.sm
        # Without this right, the UI hides the Pipelines page from these roles.
        for name in ("Viewer", "User"):
            manager.add_permission_to_role(manager.find_role(name), manager.create_permission("can_read", "Plugins"))
        for name, wanted in users.items():
            if user := manager.find_user(username=name):
                user.active = wanted is not None  # The admin's earlier name must not stay open.
                if wanted:  # ADMIN_USERNAME may name an account that had a lesser role.
                    user.roles = list({*user.roles, manager.find_role(wanted["role"])})
                manager.update_user(user)
                manager.reset_password(user.id, wanted["password"] if wanted else secrets.token_hex())
            if user or not wanted:
                continue
            role = manager.find_role(wanted["role"])
            if not manager.add_user(name, name, "Stack", f"{name}@example.invalid", role, wanted["password"]):
                sys.exit(f"Airflow refused to create the user {name}.")


def write_connections(connections: dict[str, Any], moved: dict[str, Any]) -> None:
    with create_session() as session:
        for name, fields in connections.items():
            present = session.scalar(select(Connection).where(Connection.conn_id == name))
            ours = present and fields and (present.host, present.login) == (fields["host"], fields.get("login"))
            if present and not ours and name not in moved:
                continue  # Someone pointed it elsewhere, and the settings only have a new secret.
            session.execute(delete(Connection).where(Connection.conn_id == name))
            if fields:
                description = "Written by the stack, and again whenever its settings in .env change."
                extra = json.dumps(fields.pop("extra"))
                session.add(Connection(conn_id=name, description=description, extra=extra, **fields))
