"""Return a target to the commit that it ran before, and say what that cannot undo: migrations, an upgrade, and what
the newer code wrote. Each rollback goes one deploy further back."""

import argparse
import sys
from typing import Any

from stackctl.commands.deploy import attended
from stackctl.deploy import ssh, steps, targets
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "rollback",
        help="return a target to the commit before",
        description=__doc__,
        epilog="example: stack rollback production --dry-run",
    )
    parser.add_argument("name", metavar="TARGET", nargs="?", help="not needed if there is only one")
    parser.add_argument("--dry-run", action="store_true", help="only say where it leads, and what would stay")
    parser.add_argument("--restore", action="store_true", help="over an upgrade: take the databases back too")
    parser.set_defaults(run=run, refuse=parser.error)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if ssh.on_target() or (not args.name and (stack.root / ".deploy").exists()):
        return steps.roll_back(stack.root, dry_run=args.dry_run, restore=args.restore)
    names = [args.name] if args.name is not None else sorted(path.stem for path in stack.root.glob("targets/*.env"))
    if len(names) != 1:
        args.refuse(f"name the target: {', '.join(names) or 'there is none in targets/'}")
    target = targets.read(stack.root, names[0])
    return attended(target, lambda: ssh.run(target.host, target.folder, sys.argv[1:]))
