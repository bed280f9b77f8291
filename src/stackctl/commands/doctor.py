"""`stack doctor`"""

import argparse
import json
import subprocess
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from stackctl import machine
from stackctl.doctor import backups, env_file, running
from stackctl.errors import Problem
from stackctl.machine import Finding
from stackctl.stack import Stack

Check = Callable[[Stack], Iterable[Finding]]

# With each, the services without which it cannot look.
CHECKS: list[tuple[str, Check, set[str]]] = [
    ("compose files", env_file.compose_files, set()),
    ("services", running.services, set()),
    ("import errors", running.import_errors, {"postgres", "backup"}),
    ("stuck tasks", running.stuck_tasks, {"postgres", "backup"}),
    ("connections", running.connections, {"postgres", "airflow-scheduler"}),
    ("last backup", backups.age, set()),
]


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "doctor", help="find what is wrong, and say how to fix it", epilog="example: stack doctor --json"
    )
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    findings = []
    for finding in examine(stack):
        findings.append(finding)
        if not args.json:
            print(f"{'PROBLEM' if finding.fix else 'ok':9}{finding.subject}: {finding.what}")
            if finding.fix:
                print(f"{'':9}Fix: {finding.fix}")
    well = not any(each.fix for each in findings)
    if args.json:
        rows = [{"subject": f.subject, "ok": not f.fix, "what": f.what, "fix": f.fix} for f in findings]
        print(json.dumps({"ok": well, "findings": rows}))
    return 0 if well else 1


def examine(stack: Stack) -> Iterator[Finding]:
    settings = list(env_file.check(stack.root))
    yield from settings
    if any(each.fatal for each in settings):
        return
    host = list(_guarded("docker", machine.check, stack))
    yield from host
    if any(each.fatal and each.subject in ("docker", "compose") for each in host):
        return
    up = {each.service for each in stack.containers() if each.up}
    for subject, check, needs in CHECKS:
        if needs <= up:
            yield from _guarded(subject, check, stack)
        else:
            yield Finding(subject, f"Not checked without {' and '.join(sorted(needs - up))}.", running.START)


def _guarded(subject: str, check: Check, stack: Stack) -> Iterator[Finding]:
    """A check that cannot finish is a finding, and does not hide the others."""
    try:
        yield from check(stack)
    except subprocess.TimeoutExpired as error:
        fix = "See whether the machine is overloaded (`docker stats`), and try again."
        yield Finding(subject, f"No answer within {error.timeout:g} s.", fix, fatal=True)
    except (Problem, OSError) as error:
        reason = str(error).strip().rpartition("\n")[2]
        yield Finding(subject, f"Could not be checked: {reason}", "Put that right first.", fatal=True)
