"""Which of its rounds the keeper leaves out."""

from unittest.mock import Mock

from stackops.keeper import pacing, reruns
from stackops.pipelines import requests
from support.pipelines import quiet_dag, work

DAY = "2012-03-01"


def test_the_keeper_rests_until_something_happens_or_its_time_is_up(pipelines, monkeypatch):
    def made_a_round():
        reruns.keep_up.reset_mock()
        with pipelines.view() as view:
            pacer.keep_up(view)
        return reruns.keep_up.called

    with quiet_dag("orders") as dag:
        work()
    pipelines.add(dag)
    pacer = pacing.Pacer()
    monkeypatch.setattr(pacing, "LONGEST_REST", 3600)
    monkeypatch.setattr(reruns, "keep_up", Mock(wraps=reruns.keep_up))
    assert [made_a_round(), made_a_round()] == [True, False]

    pacer.due = 0
    assert [made_a_round(), made_a_round()] == [True, False]

    with pipelines.view() as view:
        requests.add(view, "orders", [pipelines.period("orders", DAY)], "A test asks for it.")
    assert [made_a_round(), made_a_round(), made_a_round()] == [True] * 3  # Its run is under way.
    assert pipelines.state("orders", DAY).state == "queued"
