"""Give a BI tool or psql a read-only login to the warehouse, and open a port for it. The same command
shows the login again. Only these logins get in at that port, and only to the warehouse."""

import argparse
import ipaddress
import json
import re
import socket
import time
from typing import Any

from stackctl import building, docker, dotenv
from stackctl.deploy.server import shown
from stackctl.errors import Problem
from stackctl.stack import QUIET, Stack
from stackkit import settings

SERVICE = PROFILE = "readers"
INSIDE_PORT = 5432
RELOAD = ("sh", "-c", "kill -HUP 1")  # Not `docker kill`, after which Docker would not restart it.
PATIENCE = 120
EXAMPLES = """examples:
  stack warehouse-login
  stack warehouse-login metabase --bind 0.0.0.0
  stack warehouse-login metabase --revoke"""
ON_A_TARGET = (
    "On a target, the port is opened by its file in targets/. Add readers to COMPOSE_PROFILES there, set READER_BIND "
    "and READER_PORT in place of --bind and --port, and deploy. Then run this again."
)
OUTSIDE = """WAREHOUSE_URL names an outside warehouse, and the stack makes no roles and opens no port there.
Connect to that server directly. Its administrator can make such a login, in that database, with:
  CREATE ROLE {name} LOGIN PASSWORD '...';
  GRANT USAGE ON SCHEMA public TO {name};
  GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name};
  ALTER DEFAULT PRIVILEGES FOR ROLE the_user_in_warehouse_url GRANT SELECT ON TABLES TO {name};"""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "warehouse-login", help="give a BI tool or psql a read-only login", description=__doc__, epilog=EXAMPLES
    )
    parser.add_argument("name", nargs="?", default="reader", metavar="NAME", help="default: reader")
    parser.add_argument("--bind", metavar="ADDRESS", help="to let other machines in: one of this machine's, or 0.0.0.0")
    parser.add_argument("--port", type=int, help=f"default: {settings.ALL['READER_PORT'].default}")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--new-password", action="store_true", help="replace its password, and end its sessions")
    action.add_argument("--revoke", action="store_true", help="remove it; the port closes with the last one")
    action.add_argument("--list", action="store_true", help="name the logins")
    parser.add_argument("--json", action="store_true", help="print the login as JSON")
    parser.set_defaults(run=run, changes_stack=True)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if not re.fullmatch(r"(?!pg_|(public|none|pgbouncer)$)[a-z][a-z0-9_]{0,62}", args.name):
        raise Problem(f"{args.name!r} cannot name a login. Use small letters, digits and _, as in metabase.")
    if args.list:
        print("".join(f"{name}\n" for name in _logins(stack, "list")), end="")
    elif args.revoke:
        if not _logins(stack, "revoke", args.name) and not shown(stack.root):
            _close_port(stack)
        print(f"Revoked {args.name}, and ended its sessions.")
    elif "WAREHOUSE_URL" in stack.settings:
        raise Problem(OUTSIDE.format(name=args.name))
    else:
        place = _place(args, stack)
        if shown(stack.root) and (place or PROFILE not in stack.profiles):
            raise Problem(ON_A_TARGET)
        password = _logins(stack, "renew" if args.new_password else "add", args.name)[args.name]
        if not shown(stack.root):
            _open_port(stack, place)
        _show(args, stack, password)
    return 0


def _logins(stack: Stack, *action: str) -> dict[str, str]:
    logins = json.loads(stack.tool("warehouse_login", *action).stdout)
    if any(each.up for each in _containers(stack)):
        stack.exec(SERVICE, *RELOAD)
    return logins


def _place(args: argparse.Namespace, stack: Stack) -> dict[str, str]:
    """The settings that the options ask for."""
    if args.port is not None and not 0 < args.port < 65536:
        raise Problem(f"{args.port} is not a port.")
    try:
        bind = str(ipaddress.IPv4Address(args.bind)) if args.bind is not None else ""
    except ValueError:
        raise Problem(f"--bind is {args.bind!r}. Give an IPv4 address of this machine, or 0.0.0.0.") from None
    return {name: str(value) for name, value in (("READER_BIND", bind), ("READER_PORT", args.port)) if value}


def _profiles(stack: Stack, *, on: bool) -> dict[str, str]:
    others = [name for name in re.findall(r"[^,\s]+", stack.settings.get("COMPOSE_PROFILES", "")) if name != PROFILE]
    return {"COMPOSE_PROFILES": ",".join([*others, PROFILE] if on else others)}


def _open_port(stack: Stack, place: dict[str, str]) -> None:
    """.env changes only once the port is open, so that one which is taken does not stop the next start."""
    changes = place | _profiles(stack, on=True)
    wanted, was_open = Stack(stack.root, stack.overrides | changes), bool(_containers(stack))
    if not was_open:
        building.build(wanted, [SERVICE])
    start = ("up", "--detach", "--no-deps", "--no-build", SERVICE)
    try:
        wanted.compose(*start, **QUIET)
        _wait_until_healthy(wanted)
    except Problem as problem:
        _remove(stack)
        if was_open:
            stack.compose(*start, check=False, **QUIET)
        raise Problem(f"{problem}\nThe port could not be opened. Try another --port or --bind.") from None
    dotenv.remember(stack.root, changes, "For the read-only logins of `stack warehouse-login`.")


def _wait_until_healthy(stack: Stack) -> None:
    deadline = time.monotonic() + PATIENCE
    while waiting := [each for each in _containers(stack) if not each.fine]:
        if time.monotonic() > deadline or not waiting[0].up:
            raise Problem(waiting[0].log())
        time.sleep(0.5)


def _close_port(stack: Stack) -> None:
    if PROFILE in stack.profiles:
        dotenv.remember(stack.root, _profiles(stack, on=False), "The last read-only login was revoked.")
    if "READER_BIND" in stack.settings:  # A later login is on loopback again, unless it asks otherwise.
        dotenv.remember(stack.root, {"READER_BIND": ""}, "The last read-only login was revoked.")
    _remove(stack)


def _remove(stack: Stack) -> None:
    for container in _containers(stack):
        docker.run("rm", "--force", container.id)
    stack.exec("backup", "rm", "-f", f"/run/health/{SERVICE}")  # Or the keeper would report it as down.


def _containers(stack: Stack) -> list[docker.Container]:
    return [each for each in stack.containers() if each.service == SERVICE]


def _show(args: argparse.Namespace, stack: Stack, password: str) -> None:
    bind = settings.get("READER_BIND", stack.settings)
    host = socket.gethostname() if bind == "0.0.0.0" else bind
    port = stack.container(SERVICE).ports[INSIDE_PORT]
    login = {"host": host, "port": port, "database": "warehouse", "user": args.name, "password": password}
    login["url"] = f"postgresql://{args.name}:{password}@{host}:{port}/warehouse?sslmode=require"
    print(json.dumps(login) if args.json else "\n".join(f"{name:9}{value}" for name, value in login.items()))
