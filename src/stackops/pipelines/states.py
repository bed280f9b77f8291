"""How a period stands. The keeper, the page and the commands all take their answer from `period_state`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from stackkit.links.link import Kind, Verdict
from stackops.pipelines.code import Difference
from stackops.pipelines.findings import Clock, Finding, Results, about, holds, link_findings, own_findings, read_time
from stackops.pipelines.graph import Graph, Place
from stackops.pipelines.outline import DagOutline
from stackops.pipelines.records import Record, Run

RIGHT = ("done", "skipped")
FLAWS = ("stale", "unknown", "incomplete")  # Worst first. They pass to the periods that read this one.
HIDDEN = "The cause is in a DAG that you may not see."
ASLEEP = {"deferred", "up_for_reschedule"}
BUSY = {"scheduled", "queued", "running", "restarting", "up_for_retry"}


@dataclass(frozen=True)
class PeriodState:
    state: str
    reason: str = ""
    task_id: str | None = None  # The task that failed or waits, or the link that the reason is about.
    cause: Place | None = None  # The upstream period that it waits for, or that is at fault.
    mentions: tuple[str, ...] = ()  # The DAGs that the reason names.
    left_out: int = 0
    gaps: int = 0
    flaw: str = ""  # One of FLAWS, also while the state is another.
    will_rerun: bool = False
    ready: bool = False  # The keeper may start it now.
    judge_again_at: float | None = None
    forced: bool = False  # Its run began as an automatic one, and then read what a person had cleared.
    # From its deciding run:
    run_id: str | None = None
    ended_at: datetime | None = None
    code: tuple[str, ...] = ()  # Only if that has succeeded.
    has_figures: bool = False
    # From `as_shown`:
    outdated: Difference | None = None

    def to_json(self, visible: Collection[str]) -> dict[str, Any]:
        hidden = any(name not in visible for name in self.mentions)
        fields = ("state", "left_out", "gaps", "will_rerun", "run_id", "task_id")
        reason = HIDDEN if hidden else self.reason
        code = {"outdated": self.outdated is not None, "changed": self.outdated.files if self.outdated else ()}
        return {name: getattr(self, name) for name in fields} | {"reason": reason} | code

    def with_run(self, run: Run | None) -> PeriodState:
        if run is None:
            return self
        # A failed run has made nothing, and a mark vouches for the period as it is.
        code = run.code if run.state in ("success", "skipped") and not run.has_marks else ()
        return replace(self, run_id=run.run_id, ended_at=run.ended_at, code=code, has_figures=run.has_figures)


def period_state(graph: Graph, place: Place, record: Record, results: Results, clock: Clock) -> PeriodState:
    """A period is done only if a run that really executed read what is there now."""
    outline, run = graph.outlines[place[0]], record.run
    findings = list(own_findings(graph, place, record, clock))
    for task_id, link, result in results if run else ():
        assert run
        findings += link_findings(graph, place, run, task_id, link, result, clock)
    worst = min(findings, key=lambda each: (FLAWS.index(each.flaw), not each.rerun), default=None)
    due = record.requested or any(each.rerun == "due" for each in findings)
    will_rerun = due or any(each.rerun for each in findings)
    hold = next(holds(graph, place, record, results), None) if will_rerun else None
    ready = due and not hold and not record.active

    if record.active:
        state, why = _under_way(graph, outline, record.active, results)
    elif record.requested:
        state, why = ("waiting", hold) if hold else ("queued", Finding("", "The keeper is about to start it."))
    elif run is None:
        state, why = "missing", Finding("", "It has no run.")
    elif run.state == "failed":
        state, why = "failed", _failure(graph, run, results, hold)
    elif worst and worst.flaw == "stale":
        state, why = "stale", hold or worst
    elif run.has_marks:
        state, why = "marked", Finding("", "Someone marked it, or one of its tasks, as successful.")
    elif worst:
        state, why = worst.flaw, worst
    else:
        state, why = "skipped" if run.state == "skipped" else "done", Finding("", "")

    assert why
    ends = outline.periods().due(place[1]).timestamp() if run and run.too_early else 0
    return PeriodState(
        state,
        why.reason,
        why.task_id,
        None if ready else why.cause,
        (why.upstream,) if why.upstream else (),
        left_out=sum(result.left_out for _, link, result in results if link.kind != Kind.PAST),
        gaps=sum(len(result.gaps) for *_, result in results),
        flaw=worst.flaw if worst else "",
        will_rerun=will_rerun,
        ready=ready,
        judge_again_at=ends if ends > clock.now else None,
        forced=bool(
            run and run.repeat and any(run.restarted < at <= read for at, read in forced_inputs(outline, run, results))
        ),
    )


def forced_inputs(outline: DagOutline, run: Run, results: Results) -> Iterator[tuple[float, float]]:
    """For each period that the run reads: when a person last caused that to run, and when this run read it."""
    for task_id, link, result in results:
        read_at = read_time(outline, run, task_id, link)
        yield from ((seen.forced_at, read_at) for _, seen in result.inputs)


def as_shown(state: PeriodState, *, stopped: str, held: str, outdated: Difference | None) -> PeriodState:
    """With what does not pass downstream: other code, why its DAG is not running, and which file is held back."""
    if outdated:
        state = replace(state, outdated=outdated)
        if state.state in (*RIGHT, "incomplete"):
            state = replace(state, state="outdated", reason=f"{outdated.reason} {state.reason}".strip())
    if stopped and (state.will_rerun or state.state in ("queued", "waiting", "running", "missing")):
        reason = stopped if state.state == "queued" else f"{state.reason} {stopped}".strip()
        state = replace(state, reason=reason)
    if held:
        word = "held" if state.state in (*RIGHT, "marked", "incomplete", "outdated") else state.state
        state = replace(state, state=word, reason=f"{state.reason} {held}".strip())
    return state


def _under_way(graph: Graph, outline: DagOutline, run: Run, results: Results) -> tuple[str, Finding]:
    active = {task for task in run.tasks if run.states([task]) & (ASLEEP | BUSY)}
    # A sensor in poke mode is "running" while it waits.
    if {task for task in active if run.states([task]) & BUSY} - {*outline.links, *outline.watches}:
        return "waiting" if run.obstacle else run.state, Finding("", run.obstacle)
    word = "queued" if run.state == "queued" else "waiting"
    for task_id, link, result in results:
        stuck = result.verdict == Verdict.WAITING or (result.verdict == Verdict.FAILED and link.kind == Kind.PAST)
        if stuck and not run.states([task_id]) & {"success", "skipped", "failed", "upstream_failed"}:
            return word, about(graph, task_id, link, result)
    if run.obstacle:
        return word, Finding("", run.obstacle)
    if run.state == "queued":
        return word, Finding("", "It is queued behind the other runs of its DAG.")
    if waiting := sorted(active - outline.links.keys()):
        return word, Finding("", f"It waits in its task {waiting[0]}.", waiting[0])
    return "running", Finding("", "")


def _failure(graph: Graph, run: Run, results: Results, hold: Finding | None) -> Finding:
    failed = sorted((task.ended or 0, name) for name, task in run.tasks.items() if "failed" in task.states)
    if not failed:
        return Finding("", "It timed out, or was cancelled or marked failed.", cause=hold and hold.cause)
    first = failed[0][1]
    for task_id, link, result in results:
        if task_id == first and link.kind != Kind.PAST and result.verdict not in (Verdict.PASSED, Verdict.SKIPPED):
            finding = about(graph, task_id, link, result)
            return finding._replace(reason=finding.reason.removeprefix("Waiting: "))
    return Finding("", f"Its task {first} failed.", first, hold and hold.cause)
