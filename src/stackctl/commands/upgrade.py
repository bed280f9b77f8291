"""Move the deployment that this is run in to the release of this `stack`. Your DAGs are checked on the new image
before anything stops, a backup is taken, and --undo goes back."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from stackctl.asking import confirm
from stackctl.errors import Problem
from stackctl.stack import Stack, find_root
from stackctl.upgrade import files, plan, steps
from stackctl.upgrade.plan import Plan
from stackkit.version import VERSION


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "upgrade",
        help="move this deployment to the installed release",
        description=__doc__,
        epilog="example: stack upgrade --dry-run",
    )
    parser.add_argument("--dry-run", action="store_true", help="only show what would change")
    parser.add_argument("--yes", action="store_true", help="do not ask")
    parser.add_argument("--undo", action="store_true", help="go back to the files and databases from before the last")
    parser.set_defaults(run_anywhere=run)


def run(args: argparse.Namespace) -> int:
    stack = Stack(find_root(Path.cwd()))
    try:
        if args.undo:
            _undo(args, stack)
        else:
            _upgrade(args, stack)
    except OSError as error:
        raise Problem(f"{error.filename}: {error.strerror}. Put that right, and run this again.") from None
    return 0


def _upgrade(args: argparse.Namespace, stack: Stack) -> None:
    if not args.dry_run:
        stack.lock()
    changes = plan.make(stack.root)
    if not changes.write:
        print(f"This deployment is at {VERSION} already. To take a newer release, install it and run: stack upgrade")
        return
    print(f"From {changes.version} to {VERSION}:")
    _show(stack.root, changes)
    if not args.dry_run:
        confirm(args.yes)
        running = steps.upgrade(stack, changes)
        print(f"Upgraded to {VERSION}. Commit the changes." + ("" if running else " Start with: scripts/stack up"))
        if any(stack.root.glob(".venv/lib/*/site-packages/stack.pth")):
            print("To bring your editor along: scripts/stack venv")
        print("To go back: stack upgrade --undo")


def _undo(args: argparse.Namespace, stack: Stack) -> None:
    lock = stack.lock()
    folder = steps.last_upgrade(stack)
    changes = files.undoing(stack.root, folder)
    print(f"Back to {changes.version}:")
    _show(stack.root, changes)
    if (folder / steps.BACKUP).exists():
        print(f"Airflow's database and a bundled warehouse go back to {folder / steps.BACKUP}, after a safety backup.")
    if not args.dry_run:
        confirm(args.yes)
        steps.undo(stack, folder, changes, lock)
        print(f"This deployment is at {changes.version} again.")


def _show(root: Path, changes: Plan) -> None:
    verbs = {path: "change" if (root / path).exists() else "add" for path in changes.write}
    verbs |= dict.fromkeys(changes.remove, "remove")
    folders = {path: "/".join(Path(path).parent.parts[:2]) for path in verbs}
    counts = Counter((verb, folders[path]) for path, verb in verbs.items())
    lines = {
        f"  {verb:7}{folders[path]}/ ({count} files)"
        if folders[path] and (count := counts[verb, folders[path]]) > 5
        else f"  {verb:7}{path}"
        for path, verb in verbs.items()
    }
    print(*sorted(lines), sep="\n")
    for path, place in changes.kept_aside.items():
        print(f"Your edits to {path} do not carry over. That file is kept as {place}.")
    for note in changes.notes:
        print(note)
