"""Shows a plan as it advances: a block that is drawn again on a terminal, and a line for each change elsewhere."""

import shutil
import time
from collections import Counter
from datetime import timedelta
from itertools import groupby
from typing import TextIO

from stackctl.backfill.report import Dag, Period, Plan, word

# A day with several runs shows the first of these that any of them is in.
MARKS = {
    "failed": "X",
    "running": ">",
    "waiting": "w",
    "stale": "~",
    "outdated": "o",
    "queued": ".",
    "missing": "_",
    "held": "!",
    "unknown": "?",
    "incomplete": "%",
    "marked": "m",
    "success": "#",
    "skipped": "-",
}


class Progress:
    def __init__(self, output: TextIO) -> None:
        self.output = output
        self.began = time.monotonic()
        self.most_pending = 0
        self.drawn = 0
        self.said = ""
        self.shown: dict[tuple[str, str], str] = {}

    def say(self, text: str, once: bool = False) -> None:
        if not (once and text == self.said):
            print(text, file=self.output)
            self.said, self.drawn = text, 0

    def show(self, plan: Plan) -> bool:
        """Returns whether anything has changed since the last call."""
        periods = [each for dag in plan["dags"] for each in dag["periods"]]
        pending = sum(each["pending"] for each in periods)
        self.most_pending = max(self.most_pending, pending)
        total = f"{len(periods) - pending}/{len(periods)} ended{self._estimate(pending)}"
        changes = [line for dag in plan["dags"] for line in self._changes(dag)]
        if self.output.isatty():
            self._draw([line for dag in plan["dags"] if dag["periods"] for line in _block(dag)] + [total])
        else:
            for line in changes:
                self.say(f"{line} [{total}]")
        return bool(changes)

    def say_what_is_awaited(self, plan: Plan) -> None:
        awaited = [f"{dag['dag_id']} {_line(period)}" for dag in plan["dags"] if (period := _awaited(dag))]
        if awaited and not self.output.isatty():
            self.say(f"Still waiting for {awaited[0]}", once=True)

    def _changes(self, dag: Dag) -> list[str]:
        # One reason for each DAG: the periods behind the first mostly wait for the same thing.
        awaited, lines = (_awaited(dag) or {}).get("start"), []
        for period in dag["periods"]:
            key = dag["dag_id"], period["start"]
            plain = f"{period['label']} {word(period)}"
            line = _line(period) if period["start"] == awaited else plain
            before = self.shown.setdefault(key, "" if period["start"] == awaited else plain)
            if not before.startswith(line):
                self.shown[key] = line
                lines.append(f"{dag['dag_id']} {line}")
        return lines

    def _estimate(self, pending: int) -> str:
        if not 0 < pending < self.most_pending:
            return ""
        seconds = (time.monotonic() - self.began) * pending / (self.most_pending - pending)
        return f", about {timedelta(seconds=round(seconds))} left"

    def _draw(self, lines: list[str]) -> None:
        width = max(shutil.get_terminal_size().columns - 1, 20)
        rows = [line[start : start + width] for line in lines for start in range(0, len(line), width)]
        print((f"\x1b[{self.drawn}F\x1b[J" if self.drawn else "") + "\n".join(rows), file=self.output)
        self.drawn = len(rows)


def _awaited(dag: Dag) -> Period | None:
    """The pending period that best explains the wait: the first that has begun, or else the first."""
    pending = [each for each in dag["periods"] if each["pending"]]
    return min(pending, key=lambda each: each["state"] not in ("running", "waiting"), default=None)


def _line(period: Period) -> str:
    reason = period["reason"].removeprefix("Waiting: ")
    return f"{period['label']} {word(period)}" + (f": {reason}" if reason else "")


def _block(dag: Dag) -> list[str]:
    days = [[word(each) for each in group] for _, group in groupby(dag["periods"], lambda each: each["day"])]
    strip = "".join(next(mark for state, mark in MARKS.items() if state in day) for day in days)
    counts = Counter(state for day in days for state in day)
    legend = ", ".join(f"{MARKS[state]} {counts[state]} {state}" for state in MARKS if counts[state])
    awaited = _awaited(dag)
    return [
        f"{dag['dag_id']}: {legend}",
        f"  {dag['periods'][0]['day']} {strip} {dag['periods'][-1]['day']}",
        *([f"  {_line(awaited)}"] if awaited and awaited["reason"] else []),
    ]
