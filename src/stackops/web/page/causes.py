"""Why a run waits or failed: follows its links upstream to the file or the task at the root."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from stackkit.intake.location import Location
from stackkit.links.link import Verdict
from stackkit.periods import Period
from stackops.pipelines.history import Run
from stackops.pipelines.looking import View
from stackops.pipelines.shapes import BrokenLink, Shape
from stackops.pipelines.verdicts import judge

ASLEEP = {"deferred", "up_for_reschedule"}
BUSY = {"scheduled", "queued", "running", "restarting", "up_for_retry"}


@dataclass(frozen=True)
class Place:
    dag_id: str
    run_id: str
    task_id: str | None


@dataclass(frozen=True)
class Cause:
    sentence: str
    place: Place | None  # The furthest log upstream that Airflow still has and the user may see.


@dataclass(frozen=True)
class Step:
    """One clause of the sentence, and the upstream run that it leads to."""

    words: str
    task_id: str | None = None
    upstream: tuple[str, Period] | None = None
    upstream_failed: bool = False


def only_senses(shape: Shape, run: Run) -> bool:
    """Whether all that is going on is waiting. A sensor in poke mode is "running" while it waits."""
    active = {task for task in run.tasks if run.states([task]) & (ASLEEP | BUSY)}
    return bool(active) and active <= {*shape.links, *shape.watches}


def explain(view: View, readable: Collection[str], dag_id: str, period: Period) -> Cause:
    label = view.cadence(dag_id).label(period)
    sentence, place, failed, seen = dag_id, None, False, set()
    while (dag_id, period) not in seen:
        seen.add((dag_id, period))
        run = view.run(dag_id, period)
        step = _step(view, readable, dag_id, period, failed)
        sentence += f" {step.words}"
        if run and run.live and (step.task_id or not place):
            place = Place(dag_id, run.run_id, step.task_id)
        if not step.upstream:
            return Cause(sentence if sentence.endswith("?") else f"{sentence}.", place)
        (dag_id, period), failed = step.upstream, step.upstream_failed
        its_label = view.cadence(dag_id).label(period)
        sentence += ", which" if its_label == label else f" ({its_label}), which"
    return Cause(f"{sentence} closes a circle.", place)


def _step(view: View, readable: Collection[str], dag_id: str, period: Period, failed: bool) -> Step:
    entry, run = view.entry(dag_id), view.run(dag_id, period)
    shape = entry.shape
    obstacle = "has an import error" if entry.import_error else "is paused" if entry.paused else ""
    if run is None:
        if shape.periods().due(period) > datetime.now(UTC):
            return Step("is not due yet")
        return Step(f"has no run and {obstacle}" if obstacle else "has no run")
    if failed or run.state == "failed":
        if not (task := _first(run, run.tasks, {"failed"})):
            return Step("timed out or was marked failed")
        verb, otherwise = "failed waiting for", f"failed in its task {task}"
    elif obstacle:
        return Step(obstacle)
    else:
        sensors = [*shape.links, *shape.watches]
        task = _first(run, sensors, ASLEEP | BUSY) or _first(run, run.tasks, ASLEEP)
        if run.state == "queued":
            return Step("is queued behind its other runs")
        if not task:
            return Step("is still running", _first(run, run.tasks, BUSY))
        verb, otherwise = "waits for", f"waits in its task {task}"
    if task in shape.watches:
        return Step(f"{verb} {_file(shape.watches[task], period)}", task)
    if task in shape.links:
        return _follow(view, readable, dag_id, period, task, verb)
    return Step(otherwise, task)


def _follow(view: View, readable: Collection[str], dag_id: str, period: Period, task: str, verb: str) -> Step:
    link = view.entry(dag_id).shape.links[task]
    upstream = view.catalog.get(link.upstream)
    if upstream is None:
        return Step(f"{verb} {link.upstream}, but there is no such DAG", task)
    if link.upstream not in readable:
        return Step(f"{verb} a DAG that you may not see", task)
    words = f"{verb} {link.upstream}"
    try:
        parts, periods = upstream.shape.parts(link), view.upstream_periods(dag_id, period, link)
    except BrokenLink as error:
        return Step(f"{words}, but {error}".removesuffix("."), task)
    view.history.load(link.upstream, upstream.shape.periods(), periods)
    verdicts = {each: judge(upstream.shape, parts, {each: view.run(link.upstream, each)}).verdict for each in periods}
    for wanted in (Verdict.FAILED, Verdict.WAITING):
        if holding := [each for each in periods if verdicts[each] == wanted]:
            return Step(words, task, (link.upstream, holding[0]), wanted == Verdict.FAILED)
    return Step(f"{words}, which has finished by now", task)


def _first(run: Run, tasks: Collection[str], states: set[str]) -> str | None:
    """Of the tasks in those states, the one that ended first."""
    found = [task for task in tasks if run.states([task]) & states]
    return min(found, key=lambda task: (run.tasks[task]["ended"] or 0, task), default=None)


def _file(watch: str, period: Period) -> str:
    return Location.from_json(watch).describe(period)
