"""Behind `scripts/stack run`. Exits 0 only if no task failed, and 130 after Ctrl-C."""

import argparse
import gc
import json
import os
import signal
import sys
import textwrap
import time
import warnings
from bdb import BdbQuit
from pathlib import Path
from typing import TYPE_CHECKING

from stackkit.airflow_compat.alerts import masked
from stackops.errors import Problem
from stackops.run.borrowed import Borrowed

if TYPE_CHECKING:
    from stackops.run.running import Result

FILES_SHOWN = 10


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m stackops.run", description=__doc__)
    parser.add_argument("dag_id")
    parser.add_argument("--date")
    parser.add_argument("--task")
    parser.add_argument("--conf", type=json.loads, default=argparse.SUPPRESS)
    parser.add_argument("--wait", type=float, default=argparse.SUPPRESS)
    parser.add_argument("--pdb", action="store_true")
    return parser.parse_args()


def run(args: argparse.Namespace) -> int:
    gc.disable()  # It would walk all of Airflow many times while that is imported.
    import airflow  # noqa: F401

    with warnings.catch_warnings(action="ignore"):  # Airflow has just switched them on.
        from stackops.run import running, terminal
    gc.freeze()
    gc.enable()
    terminal.show_logs()
    if not args.pdb:  # The debugger's prompt needs the real one for its line editing.
        sys.stdout = terminal.Masking(sys.stdout)
        sys.breakpointhook = lambda *_, **__: print("Passing a breakpoint. With --pdb the run stops there.")
    began = time.time()
    result = running.run(running.Request(**vars(args)), Borrowed.load())
    print(summary(args.dag_id, result, files_written_since(began)))
    return 0 if result.ok else 1


def files_written_since(began: float) -> list[Path]:
    folder = Path(os.environ["STACK_DATA_DIR"], "twins")
    return sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_mtime >= began)


def summary(dag_id: str, result: "Result", files: list[Path]) -> str:
    width = max(map(len, result.states), default=0)
    lines = [""]
    for name, state in result.states.items():
        if error := result.errors.get(name):
            state += f": {type(error).__name__}: {error}"
        elif name in result.returned:
            state += f", returned {result.returned[name]!r}"
        # Masked before it is cut, which could split a secret.
        lines.append(f"{name:{width}}  {textwrap.shorten(masked(state), 160, placeholder=' ...')}")
    lines += ["", *dict.fromkeys(result.notes), *(f"Wrote {path}" for path in files[:FILES_SHOWN])]
    lines += [f"Wrote {len(files) - FILES_SHOWN} more files."] if files[FILES_SHOWN:] else []
    return "\n".join([*lines, f"{dag_id} {result.period} {'succeeded' if result.ok else 'FAILED'}."])


def main() -> int:
    args = arguments()
    # The CLI passes standard error on only at the end, since Compose writes there too.
    errors = os.fdopen(os.dup(2), "w", buffering=1)
    os.dup2(1, 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return run(args)
    except Problem as problem:
        print(problem, file=errors)
        return 1
    except BdbQuit:
        print("\nThe run was ended in the debugger.", file=errors)
        return 1
    except KeyboardInterrupt:
        print("\nThe run was interrupted.", file=errors)
        return 130


if __name__ == "__main__":
    code = main()
    sys.stdout.flush()
    os._exit(code)  # A thread that a task left would otherwise keep the process alive.
