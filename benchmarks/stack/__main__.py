"""Our stack against what Airflow's own Compose file gives, in turns. See docs/performance.md."""

import argparse
import sys
from statistics import median

from benchmarks.stack import measures, scaling


def spread(values: list[float]) -> str:
    return f"{median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--scaling", action="store_true", help="measure our stack under growing load instead")
args = parser.parse_args()

if args.scaling:
    print("| measure | result |\n|---|---|")
    for name, result in scaling.measure():
        print(f"| {name} | {result} |", flush=True)
else:
    rounds: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    for _ in range(args.rounds):
        for baseline, results in rounds.items():
            results.append(measures.one_round(baseline))
            print("baseline" if baseline else "ours", results[-1], file=sys.stderr)
    print("| measure | baseline | ours | baseline / ours |\n|---|---|---|---|")
    for name in rounds[True][0]:
        theirs, ours = ([each[name] for each in rounds[side]] for side in (True, False))
        print(f"| {name} | {spread(theirs)} | {spread(ours)} | {median(theirs) / median(ours):.1f} |")
