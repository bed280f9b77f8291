"""`stack backfill` and `stack stale`, against the real routes and keeper on real Postgres."""

import io
import json
from datetime import timedelta

import pytest
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

import stackkit
from stackctl.backfill.progress import Progress
from stackops.airflow_compat import run_control
from support.cli_on_pipelines import Cli
from support.pipelines import quiet_dag, work

ONE_DAY = ("--from", "2020-03-02", "--to", "2020-03-02")
THREE_DAYS = ("--from", "2020-03-01", "--to", "2020-03-03")


@pytest.fixture
def cli(pipelines, monkeypatch, capsys):
    with quiet_dag("orders") as orders:
        work()
    pipelines.add(orders)
    return Cli(pipelines, monkeypatch, capsys)


def add_report(pipelines, paused=False, **link):
    with quiet_dag("report") as report:
        stackkit.wait_for("orders", **link) >> work()
    pipelines.add(report, paused=paused)


def interrupt():
    raise KeyboardInterrupt


def test_it_reports_a_failure_and_then_runs_only_what_is_left(cli, pipelines):
    pipelines.failing = {("orders", "2020-03-02")}
    first = cli("backfill", "orders", *THREE_DAYS)
    assert first.code == 1
    assert "orders: 3 of 3 to run: 2020-03-01 to 2020-03-03\n" in first.out
    assert "FAILED orders 2020-03-02: Its task work failed.\norders: 2 success, 1 failed\n" in first.out

    pipelines.failing = set()
    assert cli("backfill", "orders", *THREE_DAYS, "--dry-run").out == "orders: 1 of 3 to run: 2020-03-02\n"
    second = cli("backfill", "orders", *THREE_DAYS, "--json")
    assert second.code == 0
    assert json.loads(second.out)["dags"] == [
        {"dag_id": "orders", "periods": {f"2020-03-0{day}": "success" for day in (1, 2, 3)}}
    ]
    assert pipelines.executed[3:] == [("orders", "2020-03-02")]
    assert "0 of 3 to run (--rerun takes finished days too)" in cli("backfill", "orders", *THREE_DAYS).out


def test_it_asks_once_and_returns_only_when_downstream_has_followed(cli, pipelines):
    add_report(pipelines, window=timedelta(days=2))
    assert cli("backfill", "report", *THREE_DAYS, "--upstream").code == 0
    assert ("orders", "2020-02-29") in pipelines.executed
    del pipelines.executed[:], cli.api.posted[:]

    done = cli("backfill", "orders", *ONE_DAY, "--rerun")
    assert (done.code, cli.api.posted) == (0, ["/stackkit/plans"])
    assert "report: 2 to follow: 2020-03-02 to 2020-03-03" in done.out
    assert sorted(pipelines.executed) == [("orders", "2020-03-02"), ("report", "2020-03-02"), ("report", "2020-03-03")]
    assert cli("stale").out == "Every period is right.\n"


def test_it_waits_for_a_correction_that_comes_between_its_end_and_the_commands_next_look(cli, pipelines):
    add_report(pipelines)
    cli("backfill", "report", *ONE_DAY, "--upstream")

    def end_and_correct():
        pipelines.settle()
        pipelines.clear("orders", "2020-03-02")
        cli.meanwhile = cli.step

    cli.meanwhile = end_and_correct
    done = cli("backfill", "report", *ONE_DAY, "--rerun")
    assert (done.code, done.out.splitlines()[-1]) == (0, "report: 1 success")
    assert [dag_id for dag_id, _ in pipelines.executed[2:]] == ["report", "orders", "report"]


def test_the_same_order_from_elsewhere_does_not_cancel_one_that_has_just_ended(cli, pipelines):
    def end_and_order_again():
        pipelines.keep()
        pipelines.work()
        order = {"dag_id": "orders", "first": "2020-03-02", "last": "2020-03-02"}
        assert not cli.api.post("/plans", order, prefix="/stackkit")["attached"]

    cli.meanwhile = end_and_order_again
    assert cli("backfill", "orders", *ONE_DAY).code == 0


def test_a_deadlock_that_the_keeper_loses_does_not_block_it(cli, pipelines, monkeypatch):
    def lose_one():
        deadlock = text("DO $$ BEGIN RAISE deadlock_detected; END $$")
        with monkeypatch.context() as patch, pytest.raises(OperationalError):
            patch.setattr(run_control, "lock_run", lambda session, *_: session.execute(deadlock))
            pipelines.keep()
        cli.meanwhile = cli.step

    cli.meanwhile = lose_one
    assert cli("backfill", "orders", *ONE_DAY).code == 0


def test_a_failure_downstream_fails_the_command(cli, pipelines):
    add_report(pipelines)
    cli("backfill", "report", *ONE_DAY, "--upstream")
    pipelines.failing = {("report", "2020-03-02")}
    done = cli("backfill", "orders", *ONE_DAY, "--rerun")
    assert done.code == 1
    assert "FAILED report 2020-03-02" in done.out


def test_the_plan_goes_on_when_detached_and_the_same_command_attaches(cli, pipelines):
    cli.meanwhile = interrupt
    detached = cli("backfill", "orders", *THREE_DAYS, "--rerun")
    assert (detached.code, "Detached" in detached.err) == (130, True)
    assert cli("backfill", "orders", *THREE_DAYS, "--rerun").out.startswith("Attached")
    assert sorted(pipelines.settle()) == [("orders", f"2020-03-0{day}") for day in (1, 2, 3)]


def test_cancelling_ends_the_command_that_waits(cli, pipelines):
    cli.meanwhile = lambda: cli.api.post("/plans/cancel", {"dag_id": "orders"}, prefix="/stackkit")
    waited = cli("backfill", "orders", *THREE_DAYS)
    assert (waited.code, waited.err) == (1, "The backfill of orders was cancelled.\n")
    cli.meanwhile = interrupt
    cli("backfill", "orders", *THREE_DAYS)
    assert cli("backfill", "orders", "--cancel").out.startswith("Cancelled the backfill of orders.")
    assert cli("backfill", "orders", "--cancel").err == "No backfill of orders is running.\n"
    assert pipelines.settle() == []


def test_w1_a_second_backfill_downstream_shares_the_rerun(cli, pipelines):
    add_report(pipelines)
    cli("backfill", "report", *ONE_DAY, "--upstream")
    cli.meanwhile = interrupt
    cli("backfill", "orders", *ONE_DAY, "--rerun")
    cli.meanwhile = cli.step
    assert cli("backfill", "report", *ONE_DAY, "--rerun").code == 0
    pipelines.settle()
    assert pipelines.executed[2:] == [("orders", "2020-03-02"), ("report", "2020-03-02")]


def test_w2_it_exits_naming_the_failed_day_that_blocks_the_rest(cli, pipelines):
    with quiet_dag("series", max_active_runs=1) as series:
        work(depends_on_past=True)
    pipelines.add(series)
    pipelines.failing = {("series", "2020-03-02")}
    blocked = cli("backfill", "series", *THREE_DAYS)
    assert blocked.code == 1
    assert "BLOCKED by series 2020-03-02 (failed): Its task work failed." in blocked.out
    pipelines.failing = set()
    assert cli("backfill", "series", *THREE_DAYS).code == 0
    assert pipelines.executed[2:] == [("series", "2020-03-02"), ("series", "2020-03-03")]


def test_w5_it_exits_naming_the_upstream_day_that_nobody_will_run(cli, pipelines):
    add_report(pipelines)
    blocked = cli("backfill", "report", *ONE_DAY)
    assert blocked.code == 1
    assert blocked.out.endswith(
        "BLOCKED by orders 2020-03-02 (missing): It has no run.\n"
        "Backfill that too, or use --upstream. The rest then goes on by itself; to drop it, use --cancel.\n"
    )
    assert cli("backfill", "report", *ONE_DAY, "--upstream").code == 0
    pipelines.settle()
    assert pipelines.executed == [("orders", "2020-03-02"), ("report", "2020-03-02")]


@pytest.mark.parametrize("last", ["2020-03-02", "2020-03-03"], ids=["one day", "more days than slots"])
def test_w6_it_exits_naming_a_pool_that_does_not_exist(cli, pipelines, last):
    with quiet_dag("pooled", max_active_runs=1) as pooled:
        work(pool="nowhere")
    pipelines.add(pooled)
    blocked = cli("backfill", "pooled", "--from", "2020-03-02", "--to", last)
    assert blocked.code == 1
    assert "BLOCKED by pooled 2020-03-02 (waiting): Its task work cannot start: the pool 'nowhere'" in blocked.out


@pytest.mark.parametrize("has_run", [False, True])
def test_w7_a_paused_dag_downstream_is_named_and_not_waited_for(cli, pipelines, has_run):
    add_report(pipelines)
    if has_run:
        cli("backfill", "report", *ONE_DAY, "--upstream")
    pipelines.pause("report")
    for options in (["--downstream"], ["--downstream", "--dry-run"], *[[]] * has_run):
        done = cli("backfill", "orders", *ONE_DAY, "--rerun", *options)
        assert done.code == 0
        assert done.out.splitlines()[-1].startswith("report is paused, so it is not waited for.")


def test_d12_a_rerun_has_the_conf_that_it_is_given_and_never_an_old_one(cli, pipelines):
    pipelines.trigger("orders", "2020-03-02", conf={"one_off": True})
    pipelines.settle()
    for options, conf in ((), {}), (("--conf", '{"mode": "it\'s é"}'), {"mode": "it's é"}):
        assert cli("backfill", "orders", *ONE_DAY, "--rerun", *options).code == 0
        assert pipelines.run("orders", "2020-03-02").conf == conf


def test_stale_lists_what_does_not_follow_and_backfill_stale_mends_only_that(cli, pipelines):
    add_report(pipelines, follow=False)
    cli("backfill", "report", *THREE_DAYS, "--upstream")
    assert cli("backfill", "orders", *ONE_DAY, "--rerun").code == 0

    listed = cli("stale")
    assert listed.code == 1
    assert listed.out == (
        "report 2020-03-02 stale: orders 2020-03-02 has run since this run read it. "
        "It will not run again by itself, since the link is not followed.\n"
        "To run the stale periods of report: scripts/stack backfill report --stale\n"
    )
    [period] = json.loads(cli("stale", "report", "--json").out)["periods"]
    assert (period["day"], period["state"], period["will_rerun"]) == ("2020-03-02", "stale", False)
    assert cli("stale", "orders").code == 0
    plain = cli("backfill", "report", *THREE_DAYS)
    assert (plain.code, "STALE report 2020-03-02" in plain.out) == (1, True)

    del pipelines.executed[:]
    assert cli("backfill", "report", "--stale").code == 0
    assert pipelines.executed == [("report", "2020-03-02")]
    assert cli("stale").code == 0
    again = cli("backfill", "report", "--stale")
    assert (again.code, again.out.splitlines()[-1]) == (0, "report: nothing to run")


def test_stale_fails_for_an_unknown_dag_and_for_one_that_cannot_be_judged(cli, pipelines):
    assert cli("stale", "odrers").err == "There is no DAG 'odrers'. Did you mean 'orders'?\n"
    pipelines.metadata.sql("UPDATE dag SET has_import_errors = true")
    listed = cli("stale")
    assert (listed.code, listed.out.startswith("orders: ")) == (1, True)


def test_a_long_wait_says_what_it_is_for(cli, pipelines):
    pipelines.slow = {("orders", "2020-03-02")}
    cli.meanwhile = lambda: (cli.step(), cli.now > 900 and pipelines.slow.clear())
    done = cli("backfill", "orders", *ONE_DAY)
    assert (done.code, done.out.count("Still waiting for orders 2020-03-02 running\n")) == (0, 1)


def test_it_outlasts_a_short_outage_and_ends_in_a_long_one(cli, pipelines):
    def api_away_for_a_while():
        cli.api.away = cli.now < 100
        cli.step()

    cli.meanwhile = api_away_for_a_while
    done = cli("backfill", "orders", *ONE_DAY)
    assert (done.code, done.out.count("Trying again: airflow-apiserver does not answer.")) == (0, 1)

    cli.meanwhile, cli.services["airflow-keeper"] = lambda: None, False
    gave_up = cli("backfill", "orders", *THREE_DAYS)
    assert gave_up.code == 1
    assert gave_up.err.startswith("Gave up after 0:10:00. Nothing can run without airflow-keeper")


def test_a_terminal_gets_a_strip_of_days(cli, pipelines):
    cli("backfill", "orders", *ONE_DAY)
    order = {"dag_id": "orders", "first": "2020-03-01", "last": "2020-03-03"}
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    Progress(terminal).show(cli.api.post("/plans", order, prefix="/stackkit"))
    assert terminal.getvalue().splitlines()[:2] == ["orders: . 2 queued, # 1 success", "  2020-03-01 .#. 2020-03-03"]


def test_bad_arguments_are_refused_before_anything_is_asked(cli):
    for options, words in [
        ((), "give both --from and --to"),
        (("--stale", "--from", "2020-03-01"), "give both --from and --to"),
        ((*ONE_DAY, "--stale", "--rerun"), "not allowed with"),
        (("--cancel", "--dry-run"), "cannot be combined"),
        *(((*ONE_DAY, "--conf", conf), "is not a JSON object") for conf in ("[1]", "{a: 1}", '{"a": NaN}')),
    ]:
        refused = cli("backfill", "orders", *options)
        assert (refused.code, words in refused.err) == (2, True), refused
    assert cli.api.posted == []
