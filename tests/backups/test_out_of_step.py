"""After Airflow's database is restored alone, no period shows as done that may have run since the backup."""

from datetime import UTC, datetime

import pytest

from stackops import databases
from stackops.backup import out_of_step
from support.linked_dags import D1, D2, backfill, reader, source


def history_is_lost(machine):
    databases.provision(machine.vault)  # As each start does.
    return bool(machine.sql("metadata", "SELECT 1 FROM stackkit.progress WHERE name = 'history lost'"))


@pytest.mark.long
@pytest.mark.parametrize("fate", ["intact", "emptied", "broken", "made anew", "another stack's", "lost before"])
def test_only_the_database_that_lived_through_it_knows_what_ran(new_machine, capsys, fate):
    machine = new_machine().fill()
    backup = machine.back_up()
    if fate == "another stack's":
        machine = new_machine().fill()
    damage = {
        "emptied": "DROP SCHEMA stackkit CASCADE; DROP TABLE dag_run, stack_migrations, alembic_version",
        "broken": "DROP TABLE dag_run",
        "made anew": "UPDATE stack_migrations SET applied_at = now()",
        "lost before": "INSERT INTO stackkit.progress VALUES ('history lost', now())",
        "another stack's": "UPDATE stack_migrations SET applied_at = '2000-01-01'",
    }
    machine.sql("metadata", damage.get(fate, "SELECT 1"))
    machine.restore(backup, "metadata", safety_backup=False)
    assert history_is_lost(machine) == ("--trust-history" in capsys.readouterr().out) == (fate != "intact")


@pytest.mark.long
def test_metadata_that_is_newer_than_a_restored_warehouse_is_told_so(new_machine):
    machine = new_machine().fill()
    monday = machine.back_up()
    machine.work("later")
    tuesday = machine.back_up()
    machine.restore(monday, safety_backup=False)
    machine.restore(tuesday, "metadata", safety_backup=False)
    assert machine.state() == (["saved", "later"], ["saved"])
    without_rows = """
        SELECT dag_id FROM dag_run, stackkit.restores
        WHERE part = 'warehouse' AND end_date BETWEEN taken_at AND restored_at
    """
    assert machine.sql("metadata", without_rows) == [("later",)]
    assert not history_is_lost(machine)


@pytest.mark.long
@pytest.mark.parametrize("parts", [["metadata"], ["metadata", "warehouse"]])
def test_a_backup_from_before_the_stacks_own_tables_restores(new_machine, parts):
    machine = new_machine().fill()
    machine.sql("metadata", "DROP SCHEMA stackkit CASCADE")
    machine.restore(machine.back_up(), *parts, safety_backup=False)
    assert machine.sql("metadata", "SELECT to_regnamespace('stackkit')") == [(None,)]  # A migration makes it.


@pytest.fixture
def pair(pipelines):
    pipelines.add(source(), reader())
    backfill(pipelines, "sales", D1, D2, downstream=True)
    return pipelines


def states(pair):
    return pair.states("sales", D1, D2) + pair.states("report", D1, D2)


def test_after_lost_metadata_earlier_days_are_unknown_until_they_run_again_or_are_trusted(pair):
    url = pair.metadata.url
    pair.metadata.sql(out_of_step.after_metadata(datetime.now(UTC), url, same_stack=False))
    assert states(pair) == ["unknown"] * 4  # Before the keeper has looked, too.
    assert pair.settle() == []
    backfill(pair, "sales", D1, stale=True)
    assert states(pair) == ["done", "unknown", "done", "unknown"]
    assert "as they did in the backup" in out_of_step.trust_history(url)
    assert states(pair) == ["done"] * 4
    assert out_of_step.trust_history(url) == "No restore has left a day unknown."


@pytest.mark.long
def test_a_run_that_was_deleted_since_the_backup_is_not_forgotten(pair):
    taken_at = datetime.now(UTC)
    pair.clear("report", D2)
    pair.settle()
    pair.delete("report", D2)
    pair.metadata.sql(out_of_step.after_metadata(taken_at, pair.metadata.url, same_stack=True))
    assert states(pair) == ["done", "done", "done", "stale"]
