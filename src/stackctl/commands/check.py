"""Find mistakes in the DAGs without running them: files that do not load, broken links, missing templates, and
triggers in the wrong place. The stack need not be running. If it is, unknown connections, pools and queues are found
too, and new migrations and the sources are tried on the twins' warehouse and undone. See docs/checking.md."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

from stackctl.errors import Problem
from stackctl.stack import Stack
from stackkit import settings

EXAMPLES = """examples:
  stack check
  stack check --image orders -o orders.svg"""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("check", help="find mistakes in the DAGs", description=__doc__, epilog=EXAMPLES)
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--json", action="store_true", help="print the DAGs, the findings and what was not checked as JSON"
    )
    output.add_argument("--graph", action="store_true", help="print the DAGs and their links as Mermaid")
    output.add_argument("--image", metavar="DAG", help="draw this DAG's tasks")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="for --image: a .svg or .png file")
    parser.add_argument("--queues", default="", help="count these as served, by remote workers that have yet to join")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if (args.image is None) != (args.output is None):
        raise Problem("--image and -o go together, as in: scripts/stack check --image orders -o orders.svg")
    if args.output and args.output.suffix.lower() not in (".svg", ".png"):
        raise Problem(f"Cannot tell what kind of image {args.output} should be. End its name in .svg or .png.")
    queues = f"{settings.get('WORKER_QUEUES', stack.settings)},{args.queues}".rstrip(",")
    command = ["env", f"WORKER_QUEUES={queues}", "python", "-m", "stackops.check"]
    if args.output:
        return draw(stack, command, args.image, args.output)
    options = ["--json"] if args.json else ["--graph"] if args.graph else []
    done = stack.run_cli(*command, *options, check=False)
    sys.stdout.write(done.stdout)
    sys.stderr.write(done.stderr)
    return 1 if done.returncode else 0


def draw(stack: Stack, command: list[str], dag_id: str, file: Path) -> int:
    options = [f"--image={dag_id}", f"--format={file.suffix[1:].lower()}"]
    # The container only prints it: the file is then the user's own, and a failure leaves an older one alone.
    with tempfile.TemporaryFile() as printed:
        done = stack.run_cli(*command, *options, stdout=printed, check=False)
        printed.seek(0)
        image = printed.read()
    sys.stderr.write(done.stderr)
    if not image.startswith((b"<?xml", b"\x89PNG")):
        raise Problem(f"{file} was not written.")
    try:
        file.write_bytes(image)
    except OSError as error:
        raise Problem(f"Cannot write {file}: {error.strerror}. Choose another place with -o.") from None
    print(f"Wrote {file}.")
    return 1 if done.returncode else 0
