"""Behind `scripts/stack check`. Exits 0 only if there is no finding, 1 if there is one, and 2 if it fails."""

import argparse
import json
import os
import sys
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m stackops.check", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: Airflow's dags_folder")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true")
    output.add_argument("--imports-only", action="store_true", help="report only the files that do not load")
    output.add_argument("--graph", action="store_true")
    output.add_argument("--image", metavar="DAG", help="writes the image to standard output")
    parser.add_argument("--format", choices=["svg", "png"], default="svg")
    return parser.parse_args()


def take_output() -> tuple[BinaryIO, BinaryIO]:
    """Keep both streams for ourselves: Airflow's log and what DAG files print would drown the result."""
    output, errors = (os.fdopen(os.dup(stream), "wb") for stream in (1, 2))
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    return output, errors


def run(args: argparse.Namespace, output: BinaryIO, errors: BinaryIO) -> int:
    from airflow.configuration import conf

    from stackops.airflow_compat import dag_files
    from stackops.check import drawing, parsing
    from stackops.check.mistakes import mistakes
    from stackops.pipelines.outline import no_such_dag

    folder = parsing.read((args.folder or Path(conf.get("core", "dags_folder"))).resolve())
    findings = folder.import_errors if args.imports_only else mistakes(folder, dag_files.database_facts())
    count = f"{len(findings) or 'No'} finding{'s' * (len(findings) != 1)}"
    summary = f"{count} in {len(folder.dags)} DAG{'s' * (len(folder.dags) != 1)}."
    report = "\n\n".join([*map(str, findings), summary]) + "\n"
    if args.json:
        result = {"dags": list(folder.dags), "findings": [asdict(finding) for finding in findings]}
        output.write(f"{json.dumps(result, indent=2)}\n".encode())
    elif not args.graph and args.image is None:
        output.write(report.encode())
    else:
        if findings:
            errors.write(report.encode())
        if args.graph:
            output.write(f"{drawing.mermaid(folder)}\n".encode())
        elif args.image in folder.dags:
            output.write(dag_files.draw(folder.dags[args.image].stored, args.format))
        else:
            errors.write(f"{no_such_dag(args.image, folder.dags)}\n".encode())
            return 1
    return 1 if findings else 0


def main() -> int:
    args = arguments()
    # A DAG file that reads a variable finds it in the metadata database, if that is within reach.
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
    output, errors = take_output()
    try:
        return run(args, output, errors)
    except Exception:
        errors.write(traceback.format_exc().encode())
        return 2
    finally:
        output.flush()
        errors.flush()


if __name__ == "__main__":
    sys.exit(main())
