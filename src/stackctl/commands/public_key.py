"""`stack public-key`"""

import argparse
import sys
from typing import Any

from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "public-key",
        help="print the public key to give a partner for their SFTP server",
        epilog="example: stack public-key > airflow.pub",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    key = stack.tool("public_key").stdout.strip()
    print(key)
    if key.startswith("ssh-ed25519"):
        print(
            "Some servers, such as Azure's, take no Ed25519 key. For those, put an ECDSA or RSA key in "
            "SFTP_PRIVATE_KEY.",
            file=sys.stderr,
        )
    return 0
