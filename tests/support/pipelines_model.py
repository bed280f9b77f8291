"""A pretended Airflow around the real core, and a judge that knows what every run truly read.

The judge works from dates and from versions of data alone. It uses nothing of the core but the schedules' periods.
"""

import random
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache

from stackkit.links.link import Kind, Link, Verdict
from stackkit.periods import Cadence
from stackops.pipelines.findings import Clock
from stackops.pipelines.graph import Graph
from stackops.pipelines.outline import DagOutline
from stackops.pipelines.records import Read, Run, Task
from stackops.pipelines.tracker import NO_ROW, Tracker

DAY = timedelta(days=1)
FIRST, LAST = date(2020, 1, 29), date(2020, 2, 3)  # A weekend, a new month and a new week.
DAILY = [Cadence("0 0 * * *"), Cadence("0 6 * * *", "Europe/Berlin")]
CALENDARS = [*DAILY, *DAILY, Cadence("0 0 * * 1-5"), Cadence("0 0 * * 1"), Cadence("0 0 1 * *")]
WINDOWS = [None, None, 2 * 86400, 4 * 86400, "week", "month", "all"]
NOT_STARTED = Task(("none",))


@cache
def periods_of(cadence):
    return list(cadence.periods_of_days(FIRST, LAST))


@cache
def truly_read(own, period, upstream, link):
    if link.offset_seconds:
        return [each for each in periods_of(upstream) if each.end == period.start]
    first, end = period.day, period.local_end.date()
    beginnings = {None: first, "all": date.min, "week": first - first.weekday() * DAY, "month": first.replace(day=1)}
    first = beginnings[link.window] if link.window in beginnings else end - timedelta(seconds=link.window)
    return [each for each in periods_of(upstream) if each.day < end and each.local_end.date() > first]


def random_dags(chance):
    outlines = {}
    for name in "abcd"[: chance.randint(2, 4)]:
        cadence = chance.choice(CALENDARS if outlines else DAILY)
        # A long period that is still running at the end of the history could not be read by anyone.
        readable = [each for each in outlines if outlines[each].cadence in DAILY]
        links = {
            f"wait_{upstream}": Link(
                upstream,
                tasks=chance.choice([(), ("work",)]),
                window=chance.choice(WINDOWS),
                allow_gaps=cadence not in DAILY or chance.random() < 0.2,
                follow=chance.random() < 0.9,
                follow_seconds=chance.choice([None] * 9 + [3 * 86400]),
            )
            for upstream in chance.sample(readable, min(len(readable), chance.randint(1, 2)))
        }
        past = chance.choice([None, None, None, "link", "depends_on_past"])
        if past == "link":
            links["wait_own"] = Link(name, offset_seconds=-86400)
        outlines[name] = outline(name, cadence, links, "work", past == "depends_on_past")
    return outlines


def outline(name, cadence, links, work, depends_on_past):
    return DagOutline(
        name,
        cadence,
        scheduled=True,
        first_day=FIRST,
        catches_up=True,
        business_days=True,
        tasks=frozenset([*links, work]),
        leaves=frozenset([work]),
        links=links,
        tasks_after={task: frozenset([work]) for task in links},
        depends_on_past=frozenset([work] * depends_on_past),
    )


@dataclass
class Memory:
    rows: dict = field(default_factory=dict)

    def row(self, dag_id, period):
        return self.rows.get((dag_id, period), NO_ROW)

    def periods(self, dag_id):
        return [period for name, period in self.rows if name == dag_id]

    def extent(self, dag_id):
        known = self.periods(dag_id)
        return (min(known).start, max(known).end) if known else None


class World:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.now = datetime(2020, 3, 2, tzinfo=UTC).timestamp()
        self.outlines, self.absent, self.paused, self.failing = random_dags(self.chance), set(), set(), set()
        self.graph = Graph(dict(self.outlines))
        self.runs, self.touched, self.deleted_work = {}, set(), {}  # Airflow's tables.
        self.memory, self.signatures, self.requests, self.keeper_up = Memory(), {}, set(), True
        self.version, self.saw, self.reading, self.accepted = {}, {}, {}, set()  # The truth.
        self.places = [(name, each) for name in self.outlines for each in periods_of(self.outlines[name].cadence)]
        self.places = [place for place in self.places if self.is_complete(*place)]
        self._look = None

    def is_complete(self, name, period):
        return self.outlines[name].cadence in DAILY or period.local_end.date() <= LAST + DAY

    def tick(self):
        self.now += 1
        self._look = None
        return self.now

    # ---- The core, called as the services call it ----

    def look(self, settled=True):
        if self._look is None:
            self._look = tracker = Tracker(self.graph, self.memory, Clock(self.now, 0), self.graph.order)
            under_way = {place for place, row in self.memory.rows.items() if row.record.active}
            for name in self.graph.order:
                edited = self.signatures.get(name) != self.graph.signatures[name]
                runs = [
                    (place[1], run)
                    for place, run in self.runs.items()
                    if place[0] == name and (edited or not run.finished or place in self.touched or place in under_way)
                ]
                tracker.see(name, runs, [period for each, period in under_way if each == name])
                if edited:
                    tracker.judge_all_again(name)
            for place, at in self.deleted_work.items():
                if place[0] not in self.absent:
                    tracker.worked_unseen(*place, at)
            for place in self.requests:
                if place[0] not in self.absent and not (record := tracker.row(*place).record).requested:
                    tracker.put(*place, replace(record, requested=True))
        if settled:
            self._look.settle()
        return self._look

    def keep(self, start=True):
        tracker, started = self.look(), False
        for place in self.places if start else ():
            record, state = tracker.row(*place)
            if state.ready and place[0] not in self.paused | self.absent:
                self.queue(place)
                self.requests.discard(place)
                tracker.put(
                    *place, replace(record, active=replace(self.runs[place], restarted=self.now), requested=False)
                )
                tracker.settle()
                started = True
        self.memory.rows.update(tracker.changed)
        self.memory.rows = {place: row for place, row in self.memory.rows.items() if row != NO_ROW}
        self.signatures, self.touched, self._look = self.graph.signatures, set(), None
        return started

    # ---- Airflow ----

    def put(self, place, run):
        self.runs[place], self._look = run, None
        self.touched.add(place)

    def queue(self, place, only=None):
        old, now = self.runs.get(place), self.tick()
        kept = {name: task for name, task in old.tasks.items() if name != only} if only else {}
        tasks = {name: kept.get(name, NOT_STARTED) for name in self.outlines[place[0]].tasks}
        self.put(
            place, Run(old.run_id if old else f"run {now}", "queued", now, tasks=tasks, reads=old.reads if old else {})
        )

    def advance(self, place):
        """One step of one run. Returns whether it moved."""
        run, dag = self.runs[place], self.outlines[place[0]]
        if run.finished or place[0] in self.paused | self.absent:
            return False
        [work], tracker = dag.leaves, self.look(settled=False)
        tasks, reads = {name: run.tasks.get(name, NOT_STARTED) for name in dag.tasks}, dict(run.reads)
        now, waiting = self.now + 0.5, False
        for name, link in dag.all_links:
            if tasks[name] == NOT_STARTED:
                verdict = tracker.look(*place, link).verdict
                if link.kind == Kind.PAST:
                    waiting |= verdict != Verdict.PASSED
                    continue
                reads[name] = Read(link.upstream, verdict, now)
                if verdict != Verdict.WAITING:
                    state = {Verdict.PASSED: "success", Verdict.SKIPPED: "skipped"}.get(verdict, "failed")
                    tasks[name] = Task((state,), None if state == "skipped" else now, now)
        run = replace(run, state="running", tasks=tasks, reads=reads)
        links, now = run.states(dag.links), self.tick()
        if "none" in links or waiting:
            moved = tasks != self.runs[place].tasks
            self.put(place, run)
            return moved
        if tasks[work] == NOT_STARTED and links - {"success"}:
            tasks[work] = Task(("upstream_failed" if "failed" in links else "skipped",), None, now)
        elif tasks[work] == NOT_STARTED:
            tasks[work] = Task(("running",))
            self.reading[place] = now, {each: self.version.get(each) for each in self.inputs(place)}
        elif tasks[work].states == ("running",):
            began, saw = self.reading[place]
            tasks[work] = Task(("failed" if place in self.failing else "success",), began, now)
            if place not in self.failing:
                self.version[place], self.saw[place] = now, saw
                self.accepted.discard(place)
        else:
            state = tasks[work].states[0].removeprefix("upstream_")
            run = replace(run, state="success" if state == "skipped" and run.has_marks else state, ended=now)
        self.put(place, run)
        return True

    def rest(self):
        for _ in range(200):
            moved = self.keep()
            for place in self.places:
                while place in self.runs and self.advance(place):
                    moved = True
            if not moved:
                return self.keep(start=False)
        raise AssertionError("It never comes to rest.")

    # ---- What happens to a deployment ----

    def happen(self):
        place = self.chance.choice(self.places)
        events = [self.correct] * 3 + [self.clear] * 2 + [self.work] * 8 + [self.round] * 5
        events += [self.mark, self.delete, self.pause, self.rename, self.vanish, self.clean, self.restart, self.fail]
        event = self.chance.choice(events)
        self.tick()
        event(place)
        return event.__name__

    def correct(self, place):
        self.requests.add(("a", self.chance.choice(periods_of(self.outlines["a"].cadence))))

    def clear(self, place):
        if (run := self.runs.get(place)) and run.finished and place[0] not in self.absent:
            self.queue(place, only=self.chance.choice([None, *sorted(run.tasks)]))

    def work(self, _):
        for place in [place for place, run in self.runs.items() if not run.finished]:
            for _ in range(self.chance.randint(0, 3)):
                self.advance(place)

    def round(self, _):
        if self.keeper_up:
            self.keep()

    def mark(self, place):
        open_runs = [each for each, run in self.runs.items() if run.state in ("queued", "running", "failed")]
        if open_runs and (place := self.chance.choice(open_runs))[0] not in self.absent:
            run, links = self.runs[place], sorted(self.outlines[place[0]].links)
            if links and not run.finished and self.chance.random() < 0.5:
                marked = {self.chance.choice(links): Task(("success",), None, self.now, True)}
                self.put(place, replace(run, tasks={**run.tasks, **marked}))
            else:
                left = {
                    name: Task(("skipped",), None, self.now, True) for name, task in run.tasks.items() if not task.ended
                }
                self.put(place, replace(run, state="success", ended=self.now, marked=True, tasks={**run.tasks, **left}))
                self.accepted.add(place)

    def delete(self, place):
        if self.chance.random() < 0.3:  # It runs again and is deleted, all before the keeper looks.
            self.clear(place)
            while place in self.runs and self.advance(place):
                pass
        else:
            place = self.chance.choice([place, *(each for each, run in self.runs.items() if not run.finished)])
        if self.runs.pop(place, None) and place in self.reading:
            self.deleted_work[place] = self.reading[place][0]

    def pause(self, place):
        self.paused ^= {place[0]}

    def vanish(self, place):
        self.absent ^= {place[0]}
        self.edited()

    def rename(self, place):
        """The DAG's links, and its task, which others may be waiting for."""
        if any(name == place[0] and not run.finished for (name, _), run in self.runs.items()):
            return
        for name, dag in self.outlines.items():
            own, new = name == place[0], f"work {self.now}"
            links = {
                task + "'" * own: replace(link, tasks=(new,)) if link.tasks and link.upstream == place[0] else link
                for task, link in dag.links.items()
            }
            self.outlines[name] = outline(
                name, dag.cadence, links, new if own else min(dag.leaves), bool(dag.depends_on_past)
            )
        self.edited()

    def clean(self, _):
        if self.keeper_up:
            self.keep(start=False)
            self.runs = {place: run for place, run in self.runs.items() if not run.finished or place[0] in self.absent}

    def restart(self, _):
        self.keeper_up = not self.keeper_up

    def fail(self, place):
        self.failing ^= {place}

    def edited(self):
        self.graph = Graph({name: dag for name, dag in self.outlines.items() if name not in self.absent})

    # ---- The judge ----

    def inputs(self, place):
        dag = self.outlines[place[0]]
        return [
            (link.upstream, each)
            for _, link in dag.all_links
            for each in truly_read(dag.cadence, place[1], self.outlines[link.upstream].cadence, replace(link, tasks=()))
        ]

    def right(self):
        """The periods that hold what they would if all were computed now. To its readers, a mark vouches for one."""
        found = set()
        for place in self.places:
            saw = self.saw.get(place)
            if saw is not None and all(
                self.version.get(each) == version and (each in found or each in self.accepted)
                for each, version in saw.items()
            ):
                found.add(place)
        return found

    def states(self):
        tracker = self.look()
        return {place: tracker.row(*place).state for place in self.places if place[0] not in self.absent}
