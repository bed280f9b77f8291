"""Parses the command line, and runs one of the modules in commands/."""

import argparse
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from stackctl import commands
from stackctl.errors import Problem
from stackctl.stack import Stack

EXAMPLES = """examples:
  stack up
  stack upload sales_2010-12-01.csv
  stack backfill customers --from 2010-12-01 --to 2010-12-08 --upstream
  stack sql "SELECT * FROM customers ORDER BY revenue DESC LIMIT 5"

Each command exits 0 only if what it was asked for is true."""


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="stack",
        description="Runs and operates this Airflow deployment.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    subparsers = root.add_subparsers(metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").register(subparsers)
    for command in subparsers.choices.values():
        command.formatter_class = argparse.RawDescriptionHelpFormatter
    return root


def find_root(folder: Path) -> Path:
    """The deployment that the installed command was run in."""
    for candidate in (folder, *folder.parents):
        if (candidate / "docker-compose.yml").exists() and (candidate / "scripts/stack").exists():
            return candidate
    raise Problem("This folder is not part of a deployment. Make one with: stack init DIR")


def installed() -> int:
    return main()


def main(root: Path | None = None) -> int:
    args = parser().parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        if hasattr(args, "run_anywhere"):
            return args.run_anywhere(args)
        return args.run(args, Stack(root or find_root(Path.cwd())))
    except Problem as problem:
        print(problem, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As with `| head`.
        return 141
