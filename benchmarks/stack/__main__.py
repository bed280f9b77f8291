"""Our stack against what Airflow's own Compose file gives, in turns. See docs/performance.md."""

import argparse
import sys
from contextlib import redirect_stdout
from statistics import median

from benchmarks.stack import measures, scaling


def spread(values: list[float]) -> str:
    return f"{median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def comparison(count: int) -> list[str]:
    rounds: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    for _ in range(count):
        for baseline, results in rounds.items():
            results.append(measures.one_round(baseline))
            print("baseline" if baseline else "ours", results[-1])
    table = ["| measure | baseline | ours | baseline / ours |", "|---|---|---|---|"]
    for name in rounds[False][0]:
        theirs, ours = ([each[name] for each in rounds[side] if name in each] for side in (True, False))
        baseline_cell, ratio = (spread(theirs), f"{median(theirs) / median(ours):.2f}") if theirs else ("", "")
        table.append(f"| {name} | {baseline_cell} | {spread(ours)} | {ratio} |")
    return table


def growth() -> list[str]:
    table = ["| measure | result |", "|---|---|"]
    for name, result in scaling.measure():
        print(f"{name}: {result}")
        table.append(f"| {name} | {result} |")
    return table


parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--scaling", action="store_true", help="measure our stack under growing load instead")
args = parser.parse_args()

with redirect_stdout(sys.stderr):  # Only the table goes to standard output.
    table = growth() if args.scaling else comparison(args.rounds)
print("\n".join(table))
