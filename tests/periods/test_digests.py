"""What a period holds, and where a cascade stops: the keeper on Airflow's real tables."""

from itertools import count

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator

import stackkit
from stackops.pipelines import facts, plans, requests
from support.linked_dags import D1, D2, DAY, backfill, reader, source
from support.pipelines import quiet_dag, work

ALL = [("sales", D1), ("customers", D1), ("report", D1), ("report", D2)]
_versions = count()


@pytest.fixture
def digests(pipelines):
    """sales, then customers, then a report on two days of that. By DAG or by task, what each records."""
    found = {"sales": "A", "customers": "A"}

    def record(dag_id, _, task_id):
        digest = found.get(task_id, found.get(dag_id))
        return digest and {"digest": digest, "rows": 2, "total": "0.10"}

    pipelines.facts = record
    pipelines.add(source(first_day=D1), reader("customers"), reader("report", "customers", window=2 * DAY))
    for dag_id in ("sales", "customers", "report"):
        backfill(pipelines, dag_id, D1, D2)
    return found


def correct(pipelines, dag_id="sales"):
    period = pipelines.period(dag_id, D1)
    with pipelines.view() as view:
        requests.rerun_for_file(view, dag_id, "work", period, str(next(_versions)), "The file changed.")


def corrected(pipelines, dag_id="sales"):
    correct(pipelines, dag_id)
    return sorted(pipelines.settle(), key=lambda each: ALL.index(each) if each in ALL else 9)


def page(pipelines, route, **params):
    return pipelines.client().get(f"/pipelines/api/{route}", params=params).raise_for_status().json()


def test_the_cascade_stops_at_the_first_dag_whose_digest_is_the_same(pipelines, digests):
    digests["sales"] = "B"
    assert corrected(pipelines) == ALL[:2]
    assert pipelines.states("report", D1, D2) == ["done", "done"]

    [cell] = page(pipelines, "cell", dag_id="customers", day=D1)["runs"]
    assert cell["facts"] == [{"task_id": "work", "values": {"digest": "A", "rows": 2, "total": "0.10"}}]
    assert cell["ran_again"]["reason"] == f"sales {D1} has run since this run read it."
    assert page(pipelines, "cell", dag_id="report", day=D1)["runs"][0]["ran_again"] is None
    assert [row["has_facts"] for row in page(pipelines, "grid", first=D1, last=D2)["rows"]] == [True, True, False]
    assert page(pipelines, "series", dag_id="sales", first=D2, last="2020-01-03")["series"] == [
        {"task_id": "work", "name": "rows", "values": [2, None]},
        {"task_id": "work", "name": "total", "values": [0.1, None]},
    ]

    assert corrected(pipelines) == ALL[:1]
    digests.update(sales="A", customers="B")
    assert corrected(pipelines) == ALL


@pytest.mark.long
def test_a_persons_clear_or_backfill_runs_everything_downstream(pipelines, digests):
    assert corrected(pipelines) == ALL[:1]
    pipelines.clear("sales", D1)
    assert sorted(pipelines.settle()) == sorted(ALL)
    assert page(pipelines, "cell", dag_id="sales", day=D1)["runs"][0]["ran_again"]["who"] == ""
    assert sorted(backfill(pipelines, "sales", D1, rerun=True)) == sorted(ALL)
    assert page(pipelines, "cell", dag_id="sales", day=D1)["runs"][0]["ran_again"]["who"] == "ada"
    assert corrected(pipelines) == ALL[:1]


@pytest.mark.long
@pytest.mark.parametrize("how", ["clear", "backfill"])
def test_also_if_it_comes_while_an_automatic_run_is_under_way(pipelines, digests, how):
    pipelines.slow = {("sales", D1)}
    corrected(pipelines)
    if how == "clear":
        pipelines.metadata.sql("UPDATE task_instance SET state = 'failed' WHERE state = 'running'")
        pipelines.clear("sales", D1)
    else:
        with pipelines.view() as view:
            day = view.cadence("sales").period_of_day(pipelines.period("sales", D1).day).day
            plans.create(view, plans.Order("sales", day, day, rerun=True), "ada")
    pipelines.slow = set()
    assert set(pipelines.settle()) == set(ALL)


@pytest.mark.long
def test_a_clear_is_not_forgotten_while_a_reader_is_paused(pipelines, digests):
    pipelines.pause("customers")
    pipelines.clear("sales", D1)
    pipelines.settle()
    corrected(pipelines)
    pipelines.pause("customers", False)
    assert sorted(pipelines.settle()) == sorted(ALL[1:])


@pytest.mark.long
def test_a_failed_attempt_between_two_equal_digests_runs_nothing_that_did_not_see_it(pipelines, digests):
    pipelines.failing = {("sales", D1)}
    corrected(pipelines)
    assert pipelines.state("customers", D1).state == "stale"
    pipelines.failing = set()
    assert corrected(pipelines) == ALL[:1]
    assert pipelines.states("report", D1, D2) == ["done", "done"]


@pytest.mark.long
def test_a_reader_that_was_at_work_during_the_re_run_runs_again(pipelines, digests):
    pipelines.slow = {("customers", D1)}
    pipelines.clear("customers", D1)
    pipelines.settle()
    assert corrected(pipelines) == ALL[:1]
    pipelines.slow = set()
    assert pipelines.settle().count(("customers", D1)) == 2


@pytest.mark.long
def test_every_task_that_a_link_may_read_needs_a_digest(pipelines, digests):
    def orders(done="done"):
        with quiet_dag("orders") as dag:
            work("load") >> EmptyOperator(task_id=done) >> work("export")
        return dag

    pipelines.add(orders(), reader("whole", "orders"), reader("part", "orders", "done"))
    digests["load"] = "A"
    backfill(pipelines, "orders", D1, downstream=True)
    assert corrected(pipelines, "orders") == [("orders", D1), ("whole", D1)]
    digests.update(load="B", export="A")
    assert len(corrected(pipelines, "orders")) == 3
    assert corrected(pipelines, "orders") == [("orders", D1)]

    pipelines.add(orders("ready"), reader("part", "orders", "ready"))
    pipelines.metadata.sql("DELETE FROM stackkit.judged_dags")
    assert pipelines.settle() == []


@pytest.mark.long
def test_digests_outlast_a_clean_up(pipelines, digests):
    pipelines.metadata.sql("DELETE FROM dag_run")
    pipelines.session.expunge_all()
    assert corrected(pipelines) == ALL[:1]
    assert pipelines.states("report", D1, D2) == ["done", "done"]


@pytest.mark.long
def test_a_running_total_stops_at_the_first_day_that_is_the_same(pipelines, digests):
    with quiet_dag("total") as dag:
        [stackkit.wait_for("sales"), stackkit.wait_for("total", offset=-DAY)] >> work()
    pipelines.add(dag)
    digests.update(total="A", sales="B")
    backfill(pipelines, "total", D1, D2)
    assert corrected(pipelines) == [*ALL[:2], ("total", D1)]


def test_the_facts_of_a_mapped_task_are_added_up():
    parts = [{"rows": 1, "total": "0.10", "file": "a", "digest": "x"}, {"rows": 2, "total": "0.25", "file": "b"}]
    assert facts.of_task(parts) == {"rows": 3, "total": "0.35"}
    first, second = (facts.of_task([parts[0], parts[0] | {"digest": digest}]) for digest in "xy")
    assert (first["file"], first["digest"] != second["digest"]) == ("a", True)
    assert facts.of_task(["a reference of another XCom backend"]) == facts.of_task([]) == {}
