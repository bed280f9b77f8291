"""A pretended Airflow around the real core, and a judge that knows what every run truly read.

The judge works from dates and from the data alone. It uses nothing of the core but the schedules' periods.
A task's output is one of very few values, so that a re-run often gives the same digest, and A, B, A comes about.
While a task runs, and after it has failed, its output is garbage.
"""

import random
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import NamedTuple
from zlib import crc32

from stackkit.links.link import Kind, Link, Verdict
from stackkit.periods import Cadence
from stackops.pipelines.code import alike
from stackops.pipelines.findings import Clock
from stackops.pipelines.graph import Graph
from stackops.pipelines.outline import DagOutline
from stackops.pipelines.records import Read, Run, Task, Why
from stackops.pipelines.tracker import NO_ROW, Tracker

DAY = timedelta(days=1)
FIRST, LAST = date(2020, 1, 29), date(2020, 2, 3)  # A weekend, a new month and a new week.
DAILY = [Cadence("0 0 * * *"), Cadence("0 6 * * *", "Europe/Berlin")]
CALENDARS = [*DAILY, *DAILY, Cadence("0 0 * * 1-5"), Cadence("0 0 * * 1"), Cadence("0 0 1 * *")]
WINDOWS = [None, None, 2 * 86400, 4 * 86400, "week", "month", "all"]
NOT_STARTED = Task(("none",))
LAST_TASK = "~last"  # Some DAGs have it after their work. A link to the work does not read it.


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
        outlines[name] = outline(name, cadence, links, "work", past == "depends_on_past", chance.random() < 0.4)
    return outlines


def outline(name, cadence, links, work, depends_on_past, has_last_task, code=0):
    last = [LAST_TASK] * has_last_task
    return DagOutline(
        name,
        cadence,
        scheduled=True,
        first_day=FIRST,
        catches_up=True,
        business_days=True,
        tasks=frozenset([*links, work, *last]),
        leaves=frozenset(last or [work]),
        links=links,
        tasks_after={task: frozenset([work, *last]) for task in links} | {work: frozenset(last)},
        depends_on_past=frozenset([work] * depends_on_past),
        parents={work: frozenset(links), LAST_TASK: frozenset([work])},
        files={"dag.py": code},
    )


def working_tasks(dag):
    return sorted(dag.tasks - dag.links.keys())


def outputs_of(dag):
    """Numbers, which outlast a rename."""
    return range(len(working_tasks(dag)))


class Data(NamedTuple):
    value: object  # Its digest.
    person: float = 0  # When a person last cleared it, or what it was made from.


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
        self.slow = None  # The place whose task does not end.
        self.asked_by_person, self.harmless = set(), {name: [] for name in self.outlines}
        self.digests = {(name, part) for name in self.outlines for part in (0, 1) if self.chance.random() < 0.8}
        # The truth. An output is a place and the number of a task.
        self.files, self.cleared, self.began = {}, {}, {}  # By place.
        self.data, self.saw, self.reading, self.made_by, self.accepted = {}, {}, {}, {}, set()  # By output.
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
            if tracker.row(*place).state.ready and place[0] not in self.paused | self.absent:
                self.queue(place, by_person=(by_person := place in self.asked_by_person))
                self.requests.discard(place)
                self.asked_by_person.discard(place)
                run = replace(self.runs[place], restarted=self.now, tasks={}, reads={})
                tracker.restart(place, run, Why("", ""), by_person=by_person)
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

    def queue(self, place, only=None, by_person=True):
        old, now = self.runs.get(place), self.tick()
        self.cleared[place] = now if by_person else 0
        kept = {name: task for name, task in old.tasks.items() if name != only} if only else {}
        tasks = {name: kept.get(name, NOT_STARTED) for name in self.outlines[place[0]].tasks}
        run_id, reads = (old.run_id, old.reads) if old else (f"run {now}", {})
        self.put(place, Run(run_id, "queued", now, tasks=tasks, reads=reads, attempt=str(now)))

    def advance(self, place):
        """One step of one run. Returns whether it moved."""
        run, dag = self.runs[place], self.outlines[place[0]]
        if run.finished or place[0] in self.paused | self.absent:
            return False
        tracker = self.look(settled=False)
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
                    tasks[name] = Task((state,), None if state == "skipped" else now, now, idle=True)
        run = replace(run, state="running", tasks=tasks, reads=reads)
        links, now = run.states(dag.links), self.tick()
        if "none" in links or waiting:
            moved = tasks != self.runs[place].tasks
            self.put(place, run)
            return moved
        before = links
        for part, name in enumerate(working_tasks(dag)):
            if tasks[name] == NOT_STARTED and before - {"success"}:
                tasks[name] = Task(("upstream_failed" if before - {"success", "skipped"} else "skipped",), None, now)
            elif tasks[name] == NOT_STARTED:
                tasks[name] = self.begin((place, part))
            elif tasks[name].states == ("running",) and place == self.slow:
                return False
            elif tasks[name].states == ("running",):
                tasks[name] = self.end((place, part), tasks[name])
            else:
                before = {*tasks[name].states}
                continue
            break
        else:
            state = min(before).removeprefix("upstream_")
            run = replace(run, state="success" if state == "skipped" and run.has_marks else state, ended=now)
            run = run.with_late_failure(dag.leaves)
        self.put(place, run)
        return True

    def begin(self, output):
        place, dag = output[0], self.outlines[output[0][0]]
        self.began[place], self.made_by[output] = self.now, dag.code
        self.reading[output] = self.now, self.read(place)
        self.data[output], self.saw[output] = self.data.get(output, Data(0))._replace(value=f"half at {self.now}"), None
        return Task(("running",), code=(dag.code,))

    def end(self, output, task):
        (place, part), (began, saw) = output, self.reading[output]
        if place in self.failing:
            return Task(("failed",), began, self.now, code=task.code)
        written = {each for each in saw if self.reading.get(each, [0])[0] > began or self.data.get(each) != saw[each]}
        saw = saw | dict.fromkeys(written, "a mixture")
        read = [data for data in saw.values() if isinstance(data, Data)]
        value = crc32(repr([part, self.files.get(place), task.code, [data.value for data in read]]).encode()) % 7 % 2
        person = max(self.cleared[place], self.data[output].person, *(data.person for data in read))
        self.data[output], self.saw[output] = Data(value, person), saw
        self.accepted.discard(output)
        facts = {"digest": value} if (place[0], part) in self.digests else {}
        return Task(("success",), began, self.now, code=task.code, facts=facts)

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
        events = [self.correct] * 5 + [self.clear] * 2 + [self.work] * 8 + [self.round] * 6 + [self.calm]
        events += [self.rerun, self.edit, self.declare_harmless, self.clean_xcoms, self.linger, self.cut_in]
        events += [self.mark, self.delete, self.pause, self.rename, self.vanish, self.clean, self.restart, self.fail]
        event = self.chance.choice(events)
        self.tick()
        event(place)
        return event.__name__

    def correct(self, place):
        place = "a", self.chance.choice(periods_of(self.outlines["a"].cadence)[:3])
        self.files[place] = self.chance.choice("AB")
        self.requests.add(place)

    def rerun(self, place):
        self.requests.add(place)
        self.asked_by_person.add(place)

    def linger(self, place):
        """It is at work for a long time, during which what it reads is corrected."""
        self.slow = place
        self.clear(place)
        while place in self.runs and self.advance(place):
            pass
        self.correct(place)
        self.calm(place)
        self.slow = None

    def cut_in(self, place):
        """A person clears a period just as the keeper has started its readers."""
        self.correct(place)
        self.round(place)
        for each in [each for each, run in self.runs.items() if each[0] == "a" and not run.finished]:
            while self.advance(each):
                pass
            self.round(place)
            self.clear(each)

    def calm(self, _):
        if self.keeper_up:
            self.rest()

    def edit(self, place):
        """Of a helper or a query. With so few versions, many an edit is taken back."""
        before = self.states()
        self.outlines[place[0]] = replace(self.outlines[place[0]], files={"dag.py": self.chance.randrange(3)})
        self.edited()
        self.tick()
        assert self.states() == before, "An edit must start nothing and hold up nothing."

    def declare_harmless(self, place):
        earlier = replace(self.outlines[place[0]], files={"dag.py": self.chance.randrange(3)})
        self.harmless[place[0]].append((earlier.code, self.outlines[place[0]].code))

    def clean_xcoms(self, _):
        if self.keeper_up:
            self.keep(start=False)
            for place, run in self.runs.items():
                if run.finished and place[0] not in self.absent:
                    tasks = {name: task._replace(code=(), facts={}) for name, task in run.tasks.items()}
                    self.runs[place] = replace(run, tasks=tasks)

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
                self.accepted |= {(place, 0), (place, 1)}

    def delete(self, place):
        if self.chance.random() < 0.3:  # It runs again and is deleted, all before the keeper looks.
            self.clear(place)
            while place in self.runs and self.advance(place):
                pass
        else:
            place = self.chance.choice([place, *(each for each, run in self.runs.items() if not run.finished)])
        if self.runs.pop(place, None) and place in self.began:
            self.deleted_work[place] = self.began[place]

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
            shape = bool(dag.depends_on_past), LAST_TASK in dag.tasks, dag.files["dag.py"]
            self.outlines[name] = outline(name, dag.cadence, links, new if own else working_tasks(dag)[0], *shape)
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

    def read(self, place):
        dag = self.outlines[place[0]]
        return {
            (output := ((link.upstream, each), part)): self.data.get(output)
            for _, link in dag.all_links
            for each in truly_read(dag.cadence, place[1], self.outlines[link.upstream].cadence, replace(link, tasks=()))
            for part in ([0] if link.tasks else outputs_of(self.outlines[link.upstream]))
        }

    def right(self, same=lambda then, now: then.value == now.value):
        """The periods that hold what they would if all were computed now. To its readers, a mark vouches for one."""
        found = set()

        def is_right(output, then):
            now = self.data.get(output)
            unchanged = same(then, now) if isinstance(then, Data) else then == now
            return unchanged and (output in found or output in self.accepted)

        for place in self.places:
            for part in outputs_of(self.outlines[place[0]]):
                if (saw := self.saw.get((place, part))) is not None and all(is_right(*each) for each in saw.items()):
                    found.add((place, part))
        return {each for each in self.places if all((each, n) in found for n in outputs_of(self.outlines[each[0]]))}

    def ran_other_code(self, place):
        dag = self.outlines[place[0]]
        return not self.current(dag).issuperset(self.made_by[place, part] for part in outputs_of(dag))

    def shows_as_outdated(self, place):
        record, state = self.look().row(*place)
        return not self.current(self.outlines[place[0]]).issuperset(state.with_run(record.run).code)

    def current(self, dag):
        return alike(dag.code, self.harmless[dag.dag_id])

    def states(self):
        tracker = self.look()
        return {place: tracker.row(*place).state for place in self.places if place[0] not in self.absent}
