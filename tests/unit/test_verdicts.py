"""What a link makes of its upstream's shape and runs."""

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
from stackkit.links.link import Link, Verdict
from stackkit.periods import Cadence
from stackops.pipelines.history import Run
from stackops.pipelines.shapes import BrokenLink, Shape, no_such_dag
from stackops.pipelines.verdicts import judge
from support.calendars import HOUR, seeded, utc

DAYS = list(Cadence("0 0 * * *").periods_of_days(date(2024, 5, 1), date(2024, 5, 9)))
ENDED = utc("2024-06-01")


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
def shape(dag):
    return Shape.of(stored(dag))


def run(state="success", **tasks):
    states = {name: {"states": each.split(), "ended": 1.0} for name, each in tasks.items()}
    return Run("a_run", state, ENDED, states)


def look(shape, *runs, tasks=()):
    return judge(shape, tasks, dict(zip(DAYS, runs, strict=False)))


def test_a_shape_is_the_same_parsed_and_stored(dag, shape):
    assert Shape.of(dag) == shape
    assert (shape.cadence, shape.first_day, shape.scheduled) == (Cadence("0 0 * * *"), DAYS[0].day, True)


def test_a_teardown_is_no_leaf(shape):
    assert shape.leaves == {"done", "marker"}


def test_links_are_those_of_sensors_and_only_ours_are_followed(shape):
    assert shape.links == {
        "wait_for_stock": Link("stock", ("a", "b"), offset_seconds=-86400),
        "plain": Link("prices", ("load",), follow=False),
    }


def test_the_parts_of_a_link(shape):
    assert shape.parts(Link("sales")) == set()
    assert shape.parts(Link("sales", ("done", "loads.mapped"))) == {"done", "loads.mapped"}
    assert shape.parts(Link("sales", group="loads")) == {"loads.mapped", "loads.inner.deep"}
    assert shape.parts(Link("sales", group="loads.inner")) == {"loads.inner.deep"}


@pytest.mark.parametrize(
    ("link", "said"),
    [
        (Link("sales", ("dome",)), "sales has no task 'dome'. Did you mean 'done'"),
        (Link("sales", group="load"), "no task group 'load'. Did you mean 'loads'"),
        (Link("sales", ("loads",)), "is a task group"),
    ],
)
def test_a_part_that_does_not_exist(shape, link, said):
    with pytest.raises(BrokenLink, match=said):
        shape.parts(link)


def test_no_match_is_offered_when_none_is_near():
    assert no_such_dag("xyz", ["sales"]) == "There is no DAG 'xyz'."


def test_a_schedule_without_periods_breaks_only_the_link():
    shape = Shape.of(stored(DAG("odd", schedule=7 * HOUR)))
    with pytest.raises(BrokenLink, match="odd: The schedule"):
        shape.periods()


SKIPPED = run(plain="success", done="skipped", marker="skipped", tidy="success")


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
def test_whole_runs(shape, runs, verdict, message):
    found = look(shape, *runs)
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
def test_tasks(shape, upstream, verdict, said):
    found = look(shape, upstream, tasks=["a", "b"])
    assert found.verdict == verdict
    assert said in found.message


ENDS = {"success", "skipped", "failed", "upstream_failed"}
instances = st.lists(st.sampled_from([*sorted(ENDS), "running", "none"]), min_size=1, max_size=2)


@seeded
@given(st.lists(st.tuples(instances, instances), min_size=1, max_size=2))
def test_any_failure_fails_and_only_skips_skip(shape, days):
    found = look(shape, *(run("running", a=" ".join(a), b=" ".join(b)) for a, b in days), tasks=["a", "b"])
    states = {state for a, b in days for state in a + b}
    assert (found.verdict == Verdict.FAILED) == bool(states & {"failed", "upstream_failed"})
    assert (found.verdict == Verdict.SKIPPED) == (states == {"skipped"})
    assert (found.verdict == Verdict.PASSED) == ("success" in states and states <= {"success", "skipped"})
    assert found.settled == (states <= ENDS)


def test_the_fingerprint_changes_when_the_run_ends_again_but_not_when_it_is_cleaned_out(shape):
    first = run(done="success")
    assert look(shape, replace(first, ended_at=ENDED + HOUR)).fingerprint != look(shape, first).fingerprint
    assert look(shape, replace(first, live=False)).fingerprint == look(shape, first).fingerprint


def test_the_fingerprint_of_a_task_ignores_the_rest_of_the_run(shape):
    def fingerprint(upstream):
        return look(shape, upstream, tasks=["a"]).fingerprint

    first = run("running", a="success", b="running")
    assert fingerprint(run("failed", a="success", b="failed")) == fingerprint(first)
    assert fingerprint(replace(first, tasks={"a": {"states": ["success"], "ended": 2.0}})) != fingerprint(first)
