"""`stack credentials`"""

import argparse
import json
from typing import Any

from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "credentials", help="print the UI's address and login", epilog="example: stack credentials --json"
    )
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if args.json:
        print(json.dumps(_login(stack)))
    else:
        show(stack, with_password=True)
    return 0


def show(stack: Stack, *, with_password: bool) -> None:
    login = _login(stack) | ({} if with_password else {"password": "see `scripts/stack credentials`"})
    for name, value in login.items():
        print(f"{name + ':':10}{value}")


def _login(stack: Stack) -> dict[str, str]:
    return {name: stack.credentials[name] for name in ("url", "username", "password")}
