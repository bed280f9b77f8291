"""What `stack new` writes is a working pipeline, under a name that can work."""

import sys
from datetime import date

import pytest

from stackctl.errors import Problem
from stackctl.scaffold import deployment, pipeline
from stackops.check.mistakes import mistakes
from stackops.check.parsing import read
from support.isolation import ROOT

TODAY = date(2024, 3, 1)


def test_it_has_no_mistakes_and_its_twin_passes(tmp_path, monkeypatch, run_twin):
    deployment.write(tmp_path, pipeline.files(tmp_path, "fresh_orders", TODAY))
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "dags")])
    folder = read(tmp_path / "dags")
    assert (sorted(folder.dags), mistakes(folder)) == (["fresh_orders", "fresh_orders_test"], [])
    assert folder.dags["fresh_orders"].outline.first_day == TODAY
    state, tasks = run_twin(folder.dags["fresh_orders_test"].dag)
    assert (state, tasks["twin_checks.report_names_the_day"]) == ("success", "success")


@pytest.mark.parametrize(
    "name",
    [
        *("", "My-Orders", "../up", "2fast", "class", "orders_test"),
        *("csv", "pandas", "airflow", "stackkit", "support", "maintenance", "smoke"),
    ],
)
def test_a_bad_or_taken_name_is_refused(name):
    with pytest.raises(Problem):
        pipeline.files(ROOT, name, TODAY)
