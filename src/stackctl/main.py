"""Parses the command line, and runs one of the modules in commands/.

A command sets `run`, or `run_anywhere` if it needs no deployment. With `changes_stack` it runs alone, and with
`passed_on` it gets the options that it does not know.
"""

import argparse
import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from stackctl import commands
from stackctl.deploy import ssh, targets
from stackctl.errors import Problem
from stackctl.stack import Stack, find_root
from stackkit.settings import SettingError
from stackkit.version import VERSION

EXAMPLES = """examples:
  stack up
  stack new orders
  stack backfill orders --from 2026-01-01 --to 2026-01-08 --upstream
  stack sql "SELECT * FROM orders LIMIT 5"

Each command exits 0 only if what it was asked for is true."""
ON_A_TARGET_TOO = ("status", "stale", "backfill", "doctor", "smoke", "credentials")


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="stack",
        description="Runs and operates this Airflow deployment.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action="version", version=f"stack {VERSION}")
    subparsers = root.add_subparsers(metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").register(subparsers)
    for command in subparsers.choices.values():
        command.formatter_class = argparse.RawDescriptionHelpFormatter
    for name in ON_A_TARGET_TOO:
        subparsers.choices[name].add_argument("--target", help="run it on this target's server: see `stack deploy`")
    return root


def installed() -> int:
    """The installed `stack`. A deployment is operated by its own release, so most commands are handed over."""
    if sys.argv[1:2] and sys.argv[1] not in ("init", "upgrade", "completion") and not sys.argv[1].startswith("-"):
        try:
            launcher = find_root(Path.cwd()) / "scripts/stack"
        except Problem:
            return main()
        os.execv(sys.executable, [sys.executable, str(launcher), *sys.argv[1:]])
    return main()


def main(root: Path | None = None) -> int:
    args, unknown = parser().parse_known_args()
    if unknown and not hasattr(args, "passed_on"):
        parser().parse_args()  # Reports them.
    args.passed_on = unknown
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        if hasattr(args, "run_anywhere"):
            return args.run_anywhere(args)
        stack = Stack(root or find_root(Path.cwd()))
        if getattr(args, "target", None) is not None and not ssh.on_target():
            target = targets.read(stack.root, args.target)
            return ssh.run(target.host, target.folder, sys.argv[1:])
        if getattr(args, "changes_stack", False):
            stack.lock()
        return args.run(args, stack)
    except (Problem, SettingError) as problem:
        print(problem, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As with `| head`.
        return 141
