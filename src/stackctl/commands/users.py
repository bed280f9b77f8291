"""Add, list and remove the accounts that log in with a password."""

import argparse
import getpass
import json
import re
import sys
from typing import Any

from stackctl.errors import Problem
from stackctl.stack import Stack

SHORTEST_PASSWORD = 8
EXAMPLES = """examples:
  stack users add ada --role Op
  stack users add reports < password.txt
  stack users list
  stack users remove ada"""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("users", help="add, list or remove accounts", description=__doc__, epilog=EXAMPLES)
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    adding = actions.add_parser("add", help="ask for a password, or read it from standard input, and make an account")
    adding.add_argument("name")
    adding.add_argument("--role", default="Viewer", help="Viewer (the default), User, Op, Admin, or one of your own")
    adding.set_defaults(run=add)
    listing = actions.add_parser("list", help="show every account, those of single sign-on too")
    listing.add_argument("--json", action="store_true")
    listing.set_defaults(run=show)
    removing = actions.add_parser("remove", help="delete an account, and log it out")
    removing.add_argument("name")
    removing.set_defaults(run=remove)


def add(args: argparse.Namespace, stack: Stack) -> int:
    if not re.fullmatch(r"\w[\w.@+-]{0,199}", args.name):
        raise Problem("A name begins with a letter or a digit, may also hold . @ + - and _, and is 200 long at most.")
    _in_airflow(stack, "add", args.name, args.role, stdin=_password())
    print(f"Added {args.name}, with the role {args.role}.")
    return 0


def show(args: argparse.Namespace, stack: Stack) -> int:
    accounts = json.loads(_in_airflow(stack, "list").splitlines()[-1])  # Airflow may log before it.
    for account in accounts:
        if _is_the_stacks(stack, account["name"]):
            account["kind"] = "stack"
    if args.json:
        print(json.dumps(accounts))
        return 0
    width = max(len(account["name"]) for account in accounts)
    for account in accounts:
        roles = ", ".join(account["roles"]) + ("" if account["active"] else " (deactivated)")
        print(f"{account['name']:{width}}  {account['kind']:7}  {roles}")
    return 0


def remove(args: argparse.Namespace, stack: Stack) -> int:
    if _is_the_stacks(stack, args.name):
        raise Problem(f"{args.name} is one of the stack's own two accounts, so it stays.")
    _in_airflow(stack, "remove", args.name)
    print(f"Removed {args.name}.")
    return 0


def _is_the_stacks(stack: Stack, name: str) -> bool:
    return name.lower() in (stack.credentials["username"].lower(), "stack-cli")


def _password() -> str:
    if not sys.stdin.isatty():
        password = sys.stdin.readline().rstrip("\r\n")
    elif (password := getpass.getpass()) != getpass.getpass("Once more: "):
        raise Problem("The two passwords differ. Nothing was changed.")
    if len(password) < SHORTEST_PASSWORD:
        raise Problem(f"A password has at least {SHORTEST_PASSWORD} characters. Nothing was changed.")
    return password


def _in_airflow(stack: Stack, *arguments: str, stdin: str | None = None) -> str:
    command = ["python", "-m", "stackops.operator_tools.users", *arguments]
    return stack.exec("airflow-apiserver", *command, stdin=stdin).stdout
