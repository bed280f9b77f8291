"""A link's verdict on the upstream periods that it reads."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stackkit.links.link import Kind, Link, Verdict
from stackkit.periods import Period
from stackops.pipelines.outline import DagOutline
from stackops.pipelines.records import Record, Run
from stackops.pipelines.repeats import Unchanged

VERDICTS = {
    "success": Verdict.PASSED,
    "skipped": Verdict.SKIPPED,
    "failed": Verdict.FAILED,
    "upstream_failed": Verdict.FAILED,
}
WORST_FIRST = (Verdict.FAILED, Verdict.WAITING, Verdict.PASSED, Verdict.SKIPPED)


class Input(NamedTuple):
    """One upstream period, as a link sees it."""

    verdict: Verdict
    words: str  # A sentence about it, with {} for the period's name.
    changed: float = 0  # When the awaited tasks last ended.
    absent: bool = False  # It has no run, and none was asked for.
    under_way: bool = False
    # From the period's own state:
    will_rerun: bool = False
    flaw: str = ""  # "stale", "unknown" or "incomplete".
    forced_at: float = 0  # When it last began a run that a person had caused, there or upstream.
    unchanged: Unchanged = Unchanged()


ABSENT = Input(Verdict.WAITING, "{} has no run", absent=True)


@dataclass(frozen=True)
class LinkResult:
    verdict: Verdict
    message: str
    inputs: Sequence[tuple[Period, Input]] = ()  # Without those left out.
    cause: Period | None = None  # The first that failed, or else the first that is waited for.
    left_out: int = 0
    gaps: frozenset[Period] = frozenset()


def input_of(upstream: DagOutline, link: Link, parts: Collection[str], record: Record) -> Input:
    run = record.run
    if run is None:
        return Input(Verdict.WAITING, "{} is about to run") if record.requested else ABSENT
    awaited = [task for task in sorted(parts) if task in run.tasks]
    new = [task for task in link.tasks if task not in run.tasks]
    if parts and run.finished and (new or not awaited):
        if gone := run.tasks.keys() - upstream.tasks:  # Renamed since, as far as anyone can tell.
            awaited, new = [*awaited, *sorted(gone)], []
        elif link.kind == Kind.PAST:
            return Input(Verdict.PASSED, "{} ran before the task was added")
    if not parts:
        changed = max([run.ended or 0, *(task.ended or 0 for task in run.tasks.values())]) if run.finished else 0
        found = [(VERDICTS.get(run.state, Verdict.WAITING), f"{{}} {_said(run.state)}")]
    else:
        changed = max((run.tasks[task].ended or 0 for task in awaited), default=0)
        found = [part for task in [*awaited, *new] or sorted(parts) for part in _task_verdicts(run, task)]
    verdict, words = min(found, key=lambda part: WORST_FIRST.index(part[0]))
    if verdict == Verdict.FAILED and record.requested and run.finished:
        return Input(Verdict.WAITING, "{} is about to run again", changed)
    return Input(verdict, words, changed, under_way=any(each == Verdict.WAITING for each, _ in found))


def judge(
    own: DagOutline, period: Period, link: Link, upstream: DagOutline, read: Sequence[tuple[Period, Input]]
) -> LinkResult:
    """Fail if any part failed, skip if all were skipped, and otherwise pass once all have ended."""
    inputs, gaps = [], set()
    latest = next((each for each, seen in reversed(read) if not seen.absent), None)
    for each, seen in read:
        if seen.absent and _is_left_out(own, period, link, upstream, each):
            continue
        inputs.append((each, seen))
        if seen.absent or seen.verdict == Verdict.FAILED:
            earlier = _is_earlier(own, period, upstream, each)
            one_of_many = len(read) > 1 and not _is_earlier(own, period, upstream, read[-2][0])
            allowed = earlier or (one_of_many and not (seen.absent and each == read[-1][0]))
            passed_over = (earlier and link.window is not None) or (upstream.scheduled and latest and each < latest)
            # Airflow does not make depends_on_past wait for a run that does not exist.
            not_awaited = link.kind == Kind.PAST or (passed_over and not upstream.catches_up)
            if (link.allow_gaps and allowed) or (seen.absent and not_awaited):
                gaps.add(each)
    counted = [pair for pair in inputs if pair[0] not in gaps] if gaps else inputs
    verdicts = {seen.verdict for _, seen in counted}
    verdict = next((each for each in WORST_FIRST if each in verdicts), Verdict.PASSED)
    named = [pair for pair in counted if pair[1].verdict == verdict]
    message = f"There is nothing of {upstream.dag_id} to wait for."
    if named:
        more = f" (and {len(named) - 1} more)" if len(named) > 1 else ""
        message = named[0][1].words.format(name_of(upstream, named[0][0])) + f"{more}."
    return LinkResult(
        verdict,
        f"Waiting: {message}" if verdict == Verdict.WAITING else message,
        inputs,
        named[0][0] if verdict in (Verdict.FAILED, Verdict.WAITING) else None,
        len(read) - len(inputs),
        frozenset(gaps),
    )


def name_of(outline: DagOutline, period: Period) -> str:
    return f"{outline.dag_id} {outline.periods().label(period)}"


def _is_left_out(own: DagOutline, period: Period, link: Link, upstream: DagOutline, awaited: Period) -> bool:
    """Whether a period that nobody has run is not waited for."""
    if link.kind == Kind.PAST and not (own.business_days and own.catches_up):
        return True
    if link.kind in (Kind.SENSOR, Kind.OPAQUE):
        return False
    first = upstream.first_day
    if first and awaited.logical_date >= upstream.periods().midnight(first):
        return False
    if not first and (upstream.scheduled or link.window is None):
        return False
    begins_within = first is not None and period.local_start.date() <= first < period.local_end.date()
    return begins_within or _is_earlier(own, period, upstream, awaited)


def _is_earlier(own: DagOutline, period: Period, upstream: DagOutline, awaited: Period) -> bool:
    if own.periods().once_a_day and upstream.periods().once_a_day:
        return awaited.local_end.date() <= period.local_start.date()
    return awaited.end <= period.start


def _task_verdicts(run: Run, task: str) -> list[tuple[Verdict, str]]:
    found = []
    for state in sorted(run.states([task])) or ["none"]:
        verdict, said = VERDICTS.get(state, Verdict.WAITING), _said(state)
        if verdict != Verdict.PASSED and (run.marked or (verdict == Verdict.SKIPPED and run.has_marks)):
            verdict, said = Verdict.PASSED, "was marked successful with its run"
        elif run.finished and verdict == Verdict.WAITING:
            verdict, said = Verdict.FAILED, "did not run"
        elif run.state == "failed" and verdict == Verdict.SKIPPED and "failed" not in run.states(run.tasks):
            # Airflow skips what is left of a run that timed out or was marked failed.
            verdict, said = Verdict.FAILED, "was cut short"
        found.append((verdict, f"{task} in {{}} {said}"))
    return found


def _said(state: str) -> str:
    words = {"success": "succeeded", "skipped": "was skipped", "none": "has not started"}
    return "failed" if "failed" in state else words.get(state, f"is {state.replace('_', ' ')}")
