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

    from stackkit import settings
    from stackops.airflow_compat import dag_files
    from stackops.check import drawing, parsing, queues
    from stackops.check.findings import Finding, Unchecked, summary
    from stackops.check.known import Known, declared_in
    from stackops.check.mistakes import examine
    from stackops.pipelines.outline import no_such_dag

    given = args.folder or Path(conf.get("core", "dags_folder"))  # On a server of `stack deploy`, a link.
    names, of_that_file = declared_in(given.absolute().parent)
    database = dag_files.database_facts()
    known = Known(database, names, settings.get("WORKER_QUEUES").split(","), queues.served() if database else None)
    folder = parsing.read(given.resolve(), known)
    results: list[Finding | Unchecked] = [*folder.import_errors, *folder.unchecked]
    if not args.imports_only:
        results = [*of_that_file, *examine(folder, known)]
    findings = [each for each in results if isinstance(each, Finding)]
    unchecked = list(dict.fromkeys(each for each in results if isinstance(each, Unchecked)))
    report = summary(findings, unchecked, len(folder.dags))
    if args.json:
        lists = {"findings": list(map(asdict, findings)), "unchecked": list(map(asdict, unchecked))}
        output.write(f"{json.dumps({'dags': list(folder.dags)} | lists, indent=2)}\n".encode())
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
    os.environ.setdefault("PGCONNECT_TIMEOUT", "10")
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
