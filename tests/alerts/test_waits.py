"""Alerts for what does not happen: late and missing runs, import errors, and chores that keep failing."""

from datetime import timedelta

from stackops.keeper.isolation import each_dag
from support.alert_keeper import DAY, daily, plain, queued_ago
from support.alerts import break_import, new_backfill


def test_a_late_run_alerts_once_and_a_cleared_one_gets_its_full_time(keeper, metadata):
    metadata.add_dag(daily("sales", deadline=timedelta(hours=2)), daily("free", deadline=None))
    run = metadata.add_run("sales", DAY, "running", tasks={"load": "deferred"})
    backfill = {"run_type": "backfill", "backfill_id": new_backfill(metadata, "sales")}
    for other in (
        metadata.add_run("free", DAY, "running"),
        metadata.add_run("sales", "2020-01-01", "queued", **backfill),
    ):
        queued_ago(metadata, other, hours=9)
    queued_ago(metadata, run, minutes=119)
    assert keeper.sent() == []
    queued_ago(metadata, run, minutes=121)
    assert keeper.sent() == [subject := f"sales missed its deadline for {DAY}"]
    assert "2:00:00" in keeper.bodies[subject] and "Task: load (deferred)" in keeper.bodies[subject]
    assert keeper.sent() == []
    metadata.set_run(run, "queued")
    assert keeper.shown() == []


def test_a_run_that_is_late_only_by_waiting_for_a_late_one_adds_no_alert(keeper, metadata):
    metadata.add_dag(daily("sales"), daily("customers", "sales"))
    upstream = metadata.add_run("sales", DAY, "running", tasks={"load": "running"})
    reader = metadata.add_run("customers", DAY, "running", tasks={"wait_for_sales": "deferred"})
    queued_ago(metadata, upstream, minutes=359)
    queued_ago(metadata, reader, minutes=361)
    assert keeper.sent() == []
    queued_ago(metadata, upstream, minutes=361)
    keeper.wait(hours=2)
    assert keeper.sent() == [f"sales missed its deadline for {DAY}"]
    metadata.set_run(upstream, "success")
    assert keeper.sent() == []
    keeper.wait(minutes=61)
    assert keeper.sent() == [f"customers missed its deadline for {DAY}"]


def test_a_due_period_with_no_run_alerts_unless_the_dag_is_paused_or_catching_up(keeper, metadata):
    metadata.add_dag(plain("stuck", catchup=True), plain("busy", catchup=True))
    metadata.add_dag(plain("off", catchup=True), paused=True)
    metadata.add_run("busy", "2020-01-01")
    assert keeper.sent() == []
    keeper.wait(minutes=6)
    [subject] = keeper.sent()
    assert subject.startswith("stuck has no run for ")
    metadata.add_run("stuck", "2020-01-01", "queued")
    assert keeper.shown() == []


def test_a2_dags_that_stop_importing_for_one_reason_are_one_alert_and_unhealthy(keeper, metadata):
    metadata.add_dag(daily("sales"), daily("orders"), daily("customers", "sales"))
    metadata.add_dag(daily("off"), paused=True)
    error = 'Traceback (most recent call last):\n  File "x.py", line 1\n    import helper\nKeyError: 3\nmore\n'
    break_import(metadata, dict.fromkeys(["sales.py", "orders.py", "off.py", "new.py"], error))
    assert keeper.sent() == []
    keeper.wait(minutes=2)
    assert keeper.sent() == [subject := "2 DAGs no longer import"]
    assert "File: orders.py, sales.py\nHolds up: customers\nError: KeyError: 3\n" in keeper.bodies[subject]
    assert metadata.sql("SELECT unhealthy FROM stackkit.open_alerts") == [(True,)]
    metadata.sql("DELETE FROM import_error")
    assert keeper.shown() == []


def test_a2_a_chore_that_keeps_failing_for_two_dags_in_one_way_is_one_alert(keeper, pipelines):
    pipelines.add(daily("sales"), daily("orders"))

    def watch(error):
        for dag_id in ("sales", "orders"):
            with pipelines.view() as view, each_dag(view, dag_id, "watching files"):
                if error:
                    raise OSError(error)

    watch("The server is away.")
    assert keeper.sent() == []
    keeper.wait(minutes=6)
    assert keeper.sent() == ["orders, sales: The keeper failed at watching files: The server is away."]
    watch(None)
    assert keeper.shown() == []
