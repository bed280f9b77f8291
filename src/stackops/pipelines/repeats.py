"""Stops a cascade where an automatic re-run leaves what was there before.

For each task, the re-run remembers what the task had left and during which spans of time that lay untouched.
If the task leaves the same again, a run that began and ended within one such span has read what is there now.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stackkit.links.link import Link
from stackops.pipelines.outline import DagOutline
from stackops.pipelines.records import Output, Repeat, Run, Spans

MOST_SPANS = 50  # A reader from before that many re-runs is run again, once.
SKIPPED, NO_WORK, DIGEST = "skipped", "no work", "digest "


class Unchanged(NamedTuple):
    """When the output of an upstream period was as it is now."""

    by_task: tuple[Spans, ...] = ()

    def throughout(self, first: float, last: float) -> bool:
        return bool(self.by_task) and all(any(a <= first and last <= b for a, b in spans) for spans in self.by_task)


def repeat_of(last: Run, forced_at: float, now: float) -> Repeat:
    """What the automatic re-run of `last` that starts now must remember."""
    earlier = last.repeat.outputs if last.repeat else {}
    outputs = dict(_outputs(last, earlier, now))
    return Repeat(forced_at, outputs if any(each.left.startswith(DIGEST) for each in outputs.values()) else {})


def unchanged(upstream: DagOutline, link: Link, run: Run) -> Unchanged:
    """It takes every task that may have made what the link reads, and a digest from at least one."""
    if not run.repeat or not run.repeat.outputs or run.has_marks:
        return Unchanged()
    tasks = set(run.tasks)
    if parts := upstream.parts(link):
        tasks -= upstream.tasks - upstream.with_ancestors(parts)  # Which leaves those that were renamed since.
    found = [
        each for task, each in sorted(run.repeat.outputs.items()) if task in tasks and each.left == _left(run, task)
    ]
    if len(found) < len(tasks) or not any(each.left.startswith(DIGEST) for each in found):
        return Unchanged()
    return Unchanged(tuple(each.spans for each in found))


def _outputs(last: Run, earlier: Mapping[str, Output], now: float) -> Iterator[tuple[str, Output]]:
    sound = last.state != "failed" and not last.has_marks and last.rival < last.began
    for name, task in last.tasks.items():
        before, left = earlier.get(name), _left(last, name)
        if sound and left and task.ended:
            spans = before.spans if before and before.left == left else ()
            yield name, Output(left, (*spans, (task.ended, now))[-MOST_SPANS:])
        # After a failed attempt, only a new digest can show that what the task may have written is gone again.
        elif before and (before.left != SKIPPED or not task.began):
            yield name, before


def _left(run: Run, task: str) -> str:
    """What the task left in this run. Empty if that is not known."""
    states = run.states([task])
    if states == {"skipped"}:
        return SKIPPED
    if "success" not in states or states - {"success", "skipped"}:
        return ""
    if (digest := run.tasks[task].facts.get("digest")) is not None:
        return f"{DIGEST}{digest}"
    return NO_WORK if run.tasks[task].idle else ""
