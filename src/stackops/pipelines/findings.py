"""What is wrong with a period, and what keeps it from running again now."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stackkit.links.link import Kind, Link, Verdict
from stackkit.periods import Period
from stackops.pipelines.graph import Graph, Place
from stackops.pipelines.outline import DagOutline
from stackops.pipelines.records import Record, Run
from stackops.pipelines.verdicts import Input, LinkResult, name_of

CLOCK_CHANGE = 2 * 3600
Results = Sequence[tuple[str, Link, LinkResult]]  # Each link, after its task's id.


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
    history_lost: float = 0  # Airflow was restored then, and what had run since its backup is not known.


def own_findings(graph: Graph, place: Place, record: Record, clock: Clock) -> Iterator[Finding]:
    (dag_id, period), run = place, record.run
    outline = graph.outlines[dag_id]
    if run is None:
        return
    if record.doubt and run.began <= record.doubt.since and graph.takes_part(dag_id):
        yield Finding("stale", record.doubt.reason, rerun="due")
    if run.began < clock.history_lost and graph.takes_part(dag_id):
        yield Finding("unknown", "It may have run again after the backup that Airflow was restored to.")
    if run.too_early:
        if (due := outline.periods().due(period).timestamp()) > clock.now:
            yield Finding("incomplete", "It ran before its period was over, and will run again then.")
        else:
            rerun = "due" if due > clock.following_since else ""
            yield Finding("stale", "It ran before its period was over.", rerun=rerun)
    leeway = CLOCK_CHANGE if outline.periods().once_a_day else 0
    if run.length and abs(run.length - (period.end - period.start).total_seconds()) > leeway:
        yield Finding("unknown", "The schedule has changed: its run was for a period of another length.")


def link_findings(
    graph: Graph, place: Place, run: Run, task_id: str, link: Link, result: LinkResult, clock: Clock
) -> Iterator[Finding]:
    outline, states, read = graph.outlines[place[0]], run.states([task_id]), run.read_of(task_id, link)
    tasks_after = outline.tasks_after.get(task_id, ())
    if not run.finished and not run.states([task_id, *tasks_after]) & {"success", "skipped", "failed"}:
        return  # It has yet to read.
    # On a branch that the run did not take, a link read nothing. But a correction must get past a skipped day.
    unused = states == {"skipped"} and link.kind == Kind.WAIT_FOR and not read and not run.has_marks
    if unused and not graph.carries_on(place[0], link):
        return
    if result.verdict == Verdict.BROKEN:
        yield about(graph, task_id, link, result)._replace(flaw="unknown")
        return
    if link.kind == Kind.OPAQUE:
        reason = f"Which runs of {link.upstream} its plain sensor waited for cannot be known. Use wait_for."
        yield Finding("unknown", reason, task_id, upstream=link.upstream)
        return

    upstream = graph.outlines[link.upstream]
    read_at = read_time(outline, run, task_id, link)
    read_until = (run.ended or clock.now) if run.finished else math.inf
    found: dict[tuple[str, str], Finding] = {}

    def note(flaw: str, period: Period, words: str, rerun: str = "", at: float = 0) -> None:
        why_not = _why_not_followed(graph, place, link, period, at, clock) if rerun else ""
        if (key := (flaw, "" if why_not else rerun)) not in found:
            reason = words.format(name_of(upstream, period)) + f".{why_not}"
            found[key] = Finding(flaw, reason, task_id, (link.upstream, period), link.upstream, key[1])

    for period, seen in result.inputs:
        if seen.changed > read_at and not seen.under_way and not seen.unchanged.throughout(read_at, read_until):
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


def read_time(outline: DagOutline, run: Run, task_id: str, link: Link) -> float:
    readers = set(outline.tasks_after.get(task_id, ()))
    if link.kind == Kind.PAST and task_id not in run.tasks:  # It may be any of those that were renamed since.
        readers |= {name for name, task in run.tasks.items() if name not in outline.tasks and not task.idle}
    return run.read_at(task_id, link, readers)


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


def holds(graph: Graph, place: Place, record: Record, results: Results) -> Iterator[Finding]:
    """Why a run that started now would only wait, fail, or have to be repeated."""
    for task_id, link, result in results:
        if result.verdict == Verdict.BROKEN and not record.requested:
            yield about(graph, task_id, link, result)
        # A run that was asked for may fail at its link, as a scheduled one would. A series stops instead.
        stops_at_failure = not record.requested or link.upstream == place[0]
        for period, seen in result.inputs:
            if _is_plain(seen) or period in result.gaps or graph.closes_circle(place, (link.upstream, period)):
                continue
            blocks = seen.verdict == Verdict.WAITING or (seen.verdict == Verdict.FAILED and stops_at_failure)
            if blocks or (seen.will_rerun and (link.follow or record.requested)):
                words = seen.words if blocks else "{} is about to run again"
                reason = f"Waiting: {words.format(name_of(graph.outlines[link.upstream], period))}."
                yield Finding("", reason, task_id, (link.upstream, period), link.upstream)


def about(graph: Graph, task_id: str, link: Link, result: LinkResult) -> Finding:
    if link.upstream not in graph.outlines:  # Without the nearest name: the reader may not be allowed to see it.
        return Finding("", f"There is no DAG {link.upstream!r}.", task_id)
    return Finding("", result.message, task_id, (link.upstream, result.cause) if result.cause else None, link.upstream)
