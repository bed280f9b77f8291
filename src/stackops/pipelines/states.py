"""How a period stands. The keeper, the page and the commands all take their answer from `period_state`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from stackkit.links.link import Kind, Link, Verdict
from stackkit.periods import Cadence, Period
from stackops.pipelines.graph import Graph, Place
from stackops.pipelines.outline import DagOutline
from stackops.pipelines.records import Record, Run
from stackops.pipelines.verdicts import Input, LinkResult, name_of, sentence

RIGHT = ("done", "skipped")
FLAWS = ("stale", "unknown", "incomplete")  # Worst first. They pass to the periods that read this one.
ASLEEP = {"deferred", "up_for_reschedule"}
BUSY = {"scheduled", "queued", "running", "restarting", "up_for_retry"}
Results = Sequence[tuple[str, Link, LinkResult]]  # Each link, after its task's id.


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
    run_id: str | None = None
    ended_at: datetime | None = None

    def to_json(self, visible: Collection[str]) -> dict[str, Any]:
        hidden = any(name not in visible for name in self.mentions)
        fields = ("state", "left_out", "gaps", "will_rerun", "run_id", "task_id")
        reason = "The cause is in a DAG that you may not see." if hidden else self.reason
        return {name: getattr(self, name) for name in fields} | {"reason": reason}


class Finding(NamedTuple):
    """One thing that is wrong with a period, or that it waits for."""

    flaw: str
    reason: str
    task_id: str | None = None
    cause: Place | None = None
    upstream: str | None = None
    rerun: str = ""  # "due": it needs another run. "coming": it will, once the upstream has ended.


class Clock(NamedTuple):
    now: float
    following_since: float  # What changed before this release was installed is shown, but not run again unasked.


def length_of(cadence: Cadence, period: Period) -> float:
    if cadence.once_a_day:
        return (period.local_end.date() - period.local_start.date()).total_seconds()
    return (period.end - period.start).total_seconds()


def period_state(graph: Graph, place: Place, record: Record, results: Results, clock: Clock) -> PeriodState:
    """A period is done only if a run that really executed read what is there now."""
    outline, run = graph.outlines[place[0]], record.run
    findings = list(_own_findings(graph, place, record, clock))
    for task_id, link, result in results if run else ():
        assert run
        findings += _link_findings(graph, place, run, task_id, link, result, clock)
    worst = min(findings, key=lambda each: (FLAWS.index(each.flaw), not each.rerun), default=None)
    due = record.requested or any(each.rerun == "due" for each in findings)
    will_rerun = due or any(each.rerun for each in findings)
    hold = next(_holds(graph, place, record, results), None) if will_rerun else None
    ready = due and not hold and not record.active

    if record.active:
        state, why = _under_way(outline, record.active, results)
    elif record.requested:
        state, why = ("waiting", hold) if hold else ("queued", Finding("", "The keeper is about to start it."))
    elif run is None:
        state, why = "missing", Finding("", "It has no run.")
    elif run.state == "failed":
        state, why = "failed", _failure(run, results, hold)
    elif worst and worst.flaw == "stale":
        state, why = "stale", hold or worst
    elif run.has_marks:
        state, why = "marked", Finding("", "Someone marked it, or one of its tasks, as successful.")
    elif worst:
        state, why = worst.flaw, worst
    else:
        state, why = "skipped" if run.state == "skipped" else "done", Finding("", "")

    assert why
    ends = outline.periods().due(place[1]).timestamp() if run and _ran_early(outline, place[1], run) else 0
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
    )


def as_shown(state: PeriodState, *, stopped: str, held: str) -> PeriodState:
    """With what does not pass downstream: why its DAG is not running, and which file is held back."""
    if stopped and (state.will_rerun or state.state in ("queued", "waiting", "running", "missing")):
        reason = stopped if state.state == "queued" else f"{state.reason} {stopped}".strip()
        state = replace(state, reason=reason)
    if held:
        word = "held" if state.state in (*RIGHT, "marked", "incomplete") else state.state
        state = replace(state, state=word, reason=f"{state.reason} {held}".strip())
    return state


def _ran_early(outline: DagOutline, period: Period, run: Run) -> bool:
    ours = outline.business_days and outline.scheduled and not outline.twin
    return ours and run.finished and run.began < outline.periods().due(period).timestamp()


def _own_findings(graph: Graph, place: Place, record: Record, clock: Clock) -> Iterator[Finding]:
    (dag_id, period), run = place, record.run
    outline = graph.outlines[dag_id]
    if run is None:
        return
    if record.doubt and run.began <= record.doubt.since and graph.takes_part(dag_id):
        yield Finding("stale", record.doubt.reason, rerun="due")
    if _ran_early(outline, period, run):
        if (due := outline.periods().due(period).timestamp()) > clock.now:
            yield Finding("incomplete", "It ran before its period was over, and will run again then.")
        else:
            rerun = "due" if due > clock.following_since else ""
            yield Finding("stale", "It ran before its period was over.", rerun=rerun)
    if run.length not in (None, length_of(outline.periods(), period)):
        yield Finding("unknown", "The schedule has changed: its run was for a period of another length.")


def _link_findings(
    graph: Graph, place: Place, run: Run, task_id: str, link: Link, result: LinkResult, clock: Clock
) -> Iterator[Finding]:
    outline, states, read = graph.outlines[place[0]], run.states([task_id]), run.read_of(task_id, link)
    tasks_after = outline.tasks_after.get(task_id, ())
    if not run.finished and not run.states([task_id, *tasks_after]) & {"success", "skipped", "failed"}:
        return  # It has yet to read.
    if states == {"skipped"} and link.kind == Kind.WAIT_FOR and not read and not run.has_marks:
        return  # It lies on a branch that the run did not take.
    if result.verdict == Verdict.BROKEN:
        yield Finding("unknown", result.message, task_id, upstream=link.upstream)
        return
    if link.kind == Kind.OPAQUE:
        reason = f"Which runs of {link.upstream} its plain sensor waited for cannot be known. Use wait_for."
        yield Finding("unknown", reason, task_id, upstream=link.upstream)
        return

    upstream = graph.outlines[link.upstream]
    read_at = run.read_at(task_id, link, tasks_after)
    found: dict[tuple[str, str], Finding] = {}

    def note(flaw: str, period: Period, words: str, rerun: str = "", at: float = 0) -> None:
        excuse = _why_not_followed(graph, place, link, period, at, clock) if rerun else ""
        if (key := (flaw, "" if excuse else rerun)) not in found:
            reason = words.format(name_of(upstream, period)) + f".{excuse}"
            found[key] = Finding(flaw, reason, task_id, (link.upstream, period), link.upstream, key[1])

    for period, seen in result.inputs:
        if seen.changed > read_at and not seen.under_way:
            note("stale", period, "{} has run since this run read it", "due", seen.changed)
        elif _is_plain(seen) or graph.closes_circle(place, (link.upstream, period)):
            continue
        elif seen.under_way or (seen.will_rerun and (seen.verdict != Verdict.FAILED or period not in result.gaps)):
            note("stale", period, seen.words if seen.under_way else "{} is about to run again", "coming", clock.now)
        elif seen.absent or seen.verdict == Verdict.FAILED:
            note("incomplete", period, f"It ran without a period: {seen.words}")
        elif seen.flaw:
            note(seen.flaw, period, f"It read {{}}, which is {seen.flaw.replace('unknown', 'not known to be right')}")
    yield from found.values()

    # The upstream's file was away, say, when the link looked.
    gave_up = read and read.verdict == Verdict.BROKEN and read.at > max(run.restarted, clock.following_since)
    if gave_up and states == {"failed"} and link.follow and not outline.twin:
        yield Finding("stale", f"The link to {link.upstream} works again.", task_id, None, link.upstream, "due")


def _is_plain(seen: Input) -> bool:
    return seen.verdict in (Verdict.PASSED, Verdict.SKIPPED) and not (seen.will_rerun or seen.flaw)


def _why_not_followed(graph: Graph, place: Place, link: Link, read: Period, at: float, clock: Clock) -> str:
    if not link.follow or graph.outlines[place[0]].twin:
        why = "the link is not followed"
    elif graph.closes_circle(place, (link.upstream, read)):
        why = "the links form a circle"
    elif link.follow_seconds is not None and at - place[1].end.timestamp() > link.follow_seconds:
        why = "the link does not follow that far back"
    elif at <= clock.following_since:
        why = "that was before the upgrade"
    else:
        return ""
    return f" It will not run again by itself, since {why}."


def _holds(graph: Graph, place: Place, record: Record, results: Results) -> Iterator[Finding]:
    """Why a run that started now would only wait, fail, or have to be repeated."""
    for task_id, link, result in results:
        if result.verdict == Verdict.BROKEN and not record.requested:
            yield Finding("", result.message, task_id, upstream=link.upstream)
        # A run that was asked for may fail at its link, as a scheduled one would. A series stops instead.
        stops_at_failure = not record.requested or link.upstream == place[0]
        for period, seen in result.inputs:
            if _is_plain(seen) or period in result.gaps or graph.closes_circle(place, (link.upstream, period)):
                continue
            if seen.verdict == Verdict.WAITING or (seen.verdict == Verdict.FAILED and stops_at_failure):
                pass
            elif seen.will_rerun and (link.follow or record.requested):
                seen = seen._replace(words="{} is about to run again")
            else:
                continue
            reason = f"Waiting: {sentence(graph.outlines[link.upstream], period, seen)}"
            yield Finding("", reason, task_id, (link.upstream, period), link.upstream)


def _about(task_id: str, link: Link, result: LinkResult) -> Finding:
    return Finding("", result.message, task_id, result.cause and (link.upstream, result.cause), link.upstream)


def _under_way(outline: DagOutline, run: Run, results: Results) -> tuple[str, Finding]:
    if run.obstacle:
        return "waiting", Finding("", run.obstacle)
    active = {task for task in run.tasks if run.states([task]) & (ASLEEP | BUSY)}
    # A sensor in poke mode is "running" while it waits.
    if {task for task in active if run.states([task]) & BUSY} - {*outline.links, *outline.watches}:
        return run.state, Finding("", "")
    word = "queued" if run.state == "queued" else "waiting"
    for task_id, link, result in results:
        stuck = result.verdict == Verdict.WAITING or (result.verdict == Verdict.FAILED and link.kind == Kind.PAST)
        if stuck and not run.states([task_id]) & {"success", "skipped", "failed", "upstream_failed"}:
            return word, _about(task_id, link, result)
    if run.state == "queued":
        return word, Finding("", "It is queued behind the other runs of its DAG.")
    if waiting := sorted(active - outline.links.keys()):
        return word, Finding("", f"It waits in its task {waiting[0]}.", waiting[0])
    return "running", Finding("", "")


def _failure(run: Run, results: Results, hold: Finding | None) -> Finding:
    failed = sorted((task.ended or 0, name) for name, task in run.tasks.items() if "failed" in task.states)
    if not failed:
        return Finding("", "It timed out, or was cancelled or marked failed.", cause=hold and hold.cause)
    first = failed[0][1]
    for task_id, link, result in results:
        if task_id == first and link.kind != Kind.PAST and result.verdict not in (Verdict.PASSED, Verdict.SKIPPED):
            finding = _about(task_id, link, result)
            return finding._replace(reason=finding.reason.removeprefix("Waiting: "))
    return Finding("", f"Its task {first} failed.", first, hold and hold.cause)
