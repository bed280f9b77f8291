"""Whatever happens in whatever order, no wrong period is done, and at rest all is right or says why."""

import pytest

from stackops.pipelines import findings, records, repeats, states, tracker
from stackops.pipelines.graph import Graph
from support.pipelines_model import World

STEPS = 30


def live(seed):
    world, story = World(seed), []

    def no_wrong_period_is_done():
        right = world.right()
        for place in [place for place, state in world.states().items() if state.state == "done"]:
            assert place in right, f"Seed {seed}: {place} is wrong and done after {story}"
            assert world.shows_as_outdated(place) == world.ran_other_code(place), f"Seed {seed}: {place} after {story}"

    for place in world.places:
        world.queue(place)
    world.rest()
    assert {state.state for state in world.states().values()} == {"done"}, f"Seed {seed}"
    for _ in range(STEPS):
        story.append(world.happen())
        no_wrong_period_is_done()

    # People mend what they broke, and run what failed.
    world.paused, world.absent, world.failing = set(), set(), set()
    world.edited()
    world.tick()
    world.rest()
    no_wrong_period_is_done()
    while failed := {place for place, state in world.states().items() if state.state in ("failed", "missing")}:
        world.requests |= failed
        world.tick()
        world.rest()
    no_wrong_period_is_done()

    at_rest = world.states()
    links = [link for dag in world.outlines.values() for link in dag.links.values()]
    all_followed = all(link.follow and not link.follow_seconds for link in links)
    reached = world.right(same=lambda then, now: then == now)
    for place, state in at_rest.items():
        if all_followed and state.state == "done" and "mark" not in story:
            assert place in reached, f"Seed {seed}: a person's Clear has not reached {place} after {story}"
        allowed = ["done", "marked"] + ["stale"] * (not all_followed)
        assert state.state in allowed, f"Seed {seed}: {place} is {state} after {story}"
        assert not state.will_rerun, f"Seed {seed}: {place} is {state} after {story}"
        assert state.reason or state.state == "done"

    # Judging only what a change can reach comes to the same as judging everything.
    world.signatures = {}
    world.tick()
    assert world.states() == at_rest, f"Seed {seed}"


# 385 renames a stale task that has depends_on_past. In 1605 a task that was cleared alone fails.
@pytest.mark.parametrize("seed", [*range(6), 385, 1605])
def test_a_few_histories(seed):
    live(seed)


@pytest.mark.slow
@pytest.mark.parametrize("hundred", [0, 1, *(pytest.param(each, marks=pytest.mark.long) for each in range(2, 10))])
def test_a_thousand_histories(hundred):
    for seed in range(100 * hundred, 100 * (hundred + 1)):
        live(seed)


THROUGHOUT, LEFT = repeats.Unchanged.throughout, repeats._left
FAULTS = {
    "readers are not told": (tracker.Tracker, "_tell_readers", lambda *_: None),
    "a run is taken to have read at its end": (records.Run, "read_at", lambda run, *_: run.ended or run.queued),
    "staleness stops at the first reader": (findings, "_is_plain", lambda seen: seen.verdict == "passed"),
    "a deleted run is taken not to have run": (tracker.Tracker, "worked_unseen", lambda *_: None),
    "windows are ignored": (Graph, "_window", lambda *_: None),
    "an absent DAG is not noticed": (Graph, "_basis", lambda *_: []),
    "a digest vouches for any time": (repeats.Unchanged, "throughout", lambda self, *_: bool(self.by_task)),
    "only a reader's start counts": (repeats.Unchanged, "throughout", lambda self, at, _: THROUGHOUT(self, at, at)),
    "any digest will do": (repeats, "_left", lambda run, task: LEFT(run, task)[: len(repeats.DIGEST)]),
    "a task with no digest is ignored": (repeats, "_left", lambda run, task: LEFT(run, task) or repeats.NO_WORK),
    "a Clear stops at the second DAG": (tracker, "forced_inputs", lambda *_: ()),
    "a Clear during a re-run is missed": (states, "forced_inputs", lambda *_: ()),
    "code goes with its XCom": (records, "_remembered", lambda _, task: task),
}


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_the_histories_find_a_core_that_is_broken_on_purpose(monkeypatch, fault):
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(AssertionError, match="Seed"):
        list(map(live, range(1000)))
