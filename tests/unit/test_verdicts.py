"""What a link makes of its upstream's outline and runs."""

from dataclasses import replace
from datetime import date, timedelta

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
from airflow.sdk import DAG, TaskGroup
from airflow.serialization.serialized_objects import DagSerialization
from hypothesis import given
from hypothesis import strategies as st

import stackkit
from stackkit.links.link import Kind, Link, Verdict
from stackkit.periods import Cadence, Period
from stackops.pipelines.outline import BrokenLink, DagOutline, no_such_dag
from stackops.pipelines.records import Record, Run, Task
from stackops.pipelines.verdicts import input_of, judge
from support.calendars import HOUR, seeded

DAYS = list(Cadence("0 0 * * *").periods_of_days(date(2024, 5, 1), date(2024, 5, 9)))


def stored(dag):
    return DagSerialization.from_dict(DagSerialization.to_dict(dag))


@pytest.fixture(scope="module")
def dag():
    with DAG("sales", **stackkit.daily(first_day="2024-05-01")) as dag:
        link = stackkit.wait_for("stock", ["b", "a"], offset=timedelta(days=-1))
        plain = ExternalTaskSensor(task_id="plain", external_dag_id="prices", external_task_id="load")
        with TaskGroup("loads") as loads:
            BashOperator.partial(task_id="mapped").expand(bash_command=["true", "true"])
            with TaskGroup("inner"):
                EmptyOperator(task_id="deep")
        marker = ExternalTaskMarker(task_id="marker", external_dag_id="report", external_task_id="wait")
        [link, plain] >> loads >> [EmptyOperator(task_id="done"), marker]
        marker >> EmptyOperator(task_id="tidy").as_teardown()
    return dag


@pytest.fixture(scope="module")
def outline(dag):
    return DagOutline.of(stored(dag))


def run(state="success", **tasks):
    return Run("a_run", state, 0, 1.0, {name: Task(tuple(each.split()), 0.5, 1.0) for name, each in tasks.items()})


def look(outline, *runs, tasks=(), own=None, **options):
    """By a reader whose own period is `own`, or else that of the last run."""
    link = Link("sales", tuple(tasks), **options)
    upstream = replace(outline, tasks=outline.tasks | {"a", "b", "other"})
    read = [(day, input_of(upstream, link, tasks, Record(each))) for day, each in zip(DAYS, runs, strict=False)]
    return judge(outline, own or read[-1][0], link, upstream, read)


def test_an_outline_is_the_same_parsed_and_stored(dag, outline):
    assert replace(DagOutline.of(dag), links={}) == replace(outline, links={})
    assert outline.tasks_after["plain"] == {"loads.mapped", "loads.inner.deep", "done", "marker", "tidy"}
    assert (outline.cadence, outline.first_day, outline.scheduled) == (Cadence("0 0 * * *"), DAYS[0].day, True)


def test_a_teardown_is_no_leaf(outline):
    assert outline.leaves == {"done", "marker"}


def test_links_are_those_of_sensors_and_only_ours_are_followed(dag):
    assert DagOutline.of(dag).links == {
        "wait_for_stock": Link("stock", ("a", "b"), offset_seconds=-86400),
        "plain": Link("prices", ("load",), follow=False, kind=Kind.SENSOR),
    }


def test_the_parts_of_a_link(outline):
    assert outline.parts(Link("sales")) == set()
    assert outline.parts(Link("sales", ("done", "loads.mapped"))) == {"done", "loads.mapped"}
    assert outline.parts(Link("sales", group="loads")) == {"loads.mapped", "loads.inner.deep"}
    assert outline.parts(Link("sales", group="loads.inner")) == {"loads.inner.deep"}


@pytest.mark.parametrize(
    ("link", "said"),
    [
        (Link("sales", ("dome",)), "sales has no task 'dome'. Did you mean 'done'"),
        (Link("sales", group="load"), "no task group 'load'. Did you mean 'loads'"),
        (Link("sales", ("loads",)), "is a task group"),
    ],
)
def test_a_part_that_does_not_exist(outline, link, said):
    with pytest.raises(BrokenLink, match=said):
        outline.parts(link)


def test_no_match_is_offered_when_none_is_near():
    assert no_such_dag("xyz", ["sales"]) == "There is no DAG 'xyz'."


def test_a_schedule_without_periods_breaks_only_the_link():
    outline = DagOutline.of(stored(DAG("odd", schedule=7 * HOUR)))
    with pytest.raises(BrokenLink, match="odd: The periods of the schedule"):
        outline.periods()


SKIPPED = run("skipped", plain="success", done="skipped", marker="skipped", tidy="success")


@pytest.mark.parametrize(
    ("runs", "verdict", "message"),
    [
        ([run(done="success", marker="skipped")], "passed", "sales 2024-05-01 succeeded."),
        ([SKIPPED], "skipped", "sales 2024-05-01 was skipped."),
        ([SKIPPED, run(done="success")], "passed", "sales 2024-05-02 succeeded."),
        ([run("queued")], "waiting", "Waiting: sales 2024-05-01 is queued."),
        ([SKIPPED, None, None], "waiting", "Waiting: sales 2024-05-02 has no run (and 1 more)."),
        ([None, run("failed")], "failed", "sales 2024-05-02 failed."),
    ],
)
def test_whole_runs(outline, runs, verdict, message):
    found = look(outline, *runs)
    assert (found.verdict, found.message) == (verdict, message)


@pytest.mark.parametrize(
    ("upstream", "verdict", "said"),
    [
        (run("running", a="success", b="skipped"), "passed", "succeeded"),
        (run("failed", a="success", b="success", other="failed"), "passed", "succeeded"),
        (run("running", a="success failed", b="success"), "failed", "a in sales 2024-05-01 failed"),
        (run("running", a="success running", b="success"), "waiting", "is running"),
        (run("running", a="up_for_retry", b="success"), "waiting", "is up for retry"),
        (run("running", a="upstream_failed", b="running"), "failed", "failed"),
        (run("running", a="success"), "waiting", "has not started"),
        (run("success", a="success"), "failed", "b in sales 2024-05-01 did not run"),
        (run("success", a="skipped", b="skipped"), "skipped", "was skipped"),
        (run("failed", a="skipped", b="skipped", other="failed"), "skipped", "was skipped"),
        (run("failed", a="success", b="skipped"), "failed", "was cut short"),
    ],
)
def test_tasks(outline, upstream, verdict, said):
    found = look(outline, upstream, tasks=["a", "b"])
    assert found.verdict == verdict
    assert said in found.message


ENDS = {"success", "skipped", "failed", "upstream_failed"}
instances = st.lists(st.sampled_from([*sorted(ENDS), "running", "none"]), min_size=1, max_size=2)


@seeded
@given(st.lists(st.tuples(instances, instances), min_size=1, max_size=2))
def test_any_failure_fails_and_only_skips_skip(outline, days):
    found = look(outline, *(run("running", a=" ".join(a), b=" ".join(b)) for a, b in days), tasks=["a", "b"])
    states = {state for a, b in days for state in a + b}
    assert (found.verdict == Verdict.FAILED) == bool(states & {"failed", "upstream_failed"})
    assert (found.verdict == Verdict.SKIPPED) == (states == {"skipped"})
    assert (found.verdict == Verdict.PASSED) == ("success" in states and states <= {"success", "skipped"})


GOOD, FAILED, BUSY = run(), run("failed"), run("running")
WEEK = 7 * 86400


@pytest.mark.parametrize(
    ("runs", "allow_gaps", "verdict", "gaps"),
    [
        ([BUSY, GOOD], False, "waiting", 0),
        ([BUSY, GOOD], True, "waiting", 0),
        ([FAILED, GOOD], False, "failed", 0),
        ([FAILED, None, GOOD], True, "passed", 2),
        ([None, GOOD], False, "waiting", 0),
        ([GOOD, FAILED], True, "failed", 0),
        ([GOOD, None], True, "waiting", 0),
    ],
)
def test_earlier_periods_of_a_window(outline, runs, allow_gaps, verdict, gaps):
    found = look(outline, *runs, window=WEEK, allow_gaps=allow_gaps)
    assert (found.verdict, len(found.gaps)) == (verdict, gaps)


def test_w5_only_periods_before_the_first_day_that_nobody_ran_are_left_out(outline):
    late = replace(outline, first_day=DAYS[2].day)
    found = look(late, None, GOOD, GOOD, window=WEEK)
    assert (found.verdict, found.left_out) == ("passed", 1)
    assert look(late, FAILED, None, GOOD, window=WEEK).verdict == "failed"
    assert look(late, None, None, window=WEEK).verdict == "waiting"  # Its own day is always awaited.
    whole_week = Period(DAYS[0].start, DAYS[6].end)
    assert look(late, None, None, GOOD, own=whole_week).left_out == 2
    assert look(replace(outline, first_day=DAYS[8].day), None, GOOD, own=whole_week).verdict == "waiting"


def test_a_day_that_an_upstream_without_catchup_missed_is_a_gap_and_not_a_wait(outline):
    found = look(replace(outline, catches_up=False), None, GOOD, window=WEEK)
    assert (found.verdict, found.gaps) == ("passed", {DAYS[0]})
    whole_week = Period(DAYS[0].start, DAYS[6].end)
    assert look(replace(outline, catches_up=False), GOOD, None, GOOD, own=whole_week).gaps == {DAYS[1]}
    assert look(replace(outline, catches_up=False), GOOD, GOOD, None, own=whole_week).verdict == "waiting"


@pytest.mark.parametrize("options", [{"window": "fortnight"}, {"window": 7}, {"follow": 90}, {"follow": timedelta()}])
def test_a_window_or_a_limit_that_is_none_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        stackkit.wait_for("sales", **options)
