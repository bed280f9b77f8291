"""Whatever happens, no wrong figure shows as done; at rest each is right or says why; and a backfill mends the rest."""

import contextlib
import json
import random
import secrets

import pytest

from stackctl.api import ApiError
from stackctl.dags import is_parsed
from stackctl.runs import run_path
from support.figures import Figures, days_from
from support.following import not_right, settle
from support.isolation import ROOT
from support.waiting import wait_until

KINDS = ["7_days", "to_date", "ever", "running"]
QUICK = ["correct", "correct", "clear", "clear", "mark", "delete_run", "pause", "backfill", "rename_link"]
SLOW = ["rename_awaited_task", "remove_upstream", "clean_up", "restart_keeper"]


@contextlib.contextmanager
def unless_the_run_has_moved_on(stack):
    """The keeper and the scheduler are at work on the same runs."""
    deadlocks = stack.service_log("postgres").count("deadlock detected")
    try:
        yield
    except ApiError as error:
        # Airflow's API locks tasks and then their run, and its scheduler the reverse. Postgres undoes the request.
        undone = error.status == 500 and stack.service_log("postgres").count("deadlock detected") > deadlocks
        assert undone or error.status in (404, 409), error


def only_outdated(period):
    """The edits here change no figure, so that is no excuse for a wrong one."""
    return period["state"] == "outdated" and ". " not in period["reason"]


class History:
    """Each event is a method. They act on a copy of figure_dags.py."""

    def __init__(self, stack, seed, days):
        self.stack, self.chance, self.days = stack, random.Random(seed), days
        self.name = f"mix_{secrets.token_hex(3)}"
        self.figures = Figures(stack, days, KINDS, self.name)
        self.file = stack.dags / f"{self.name}.py"
        self.source = (ROOT / "tests/stack/dags/figure_dags.py").read_text().replace('"amounts"', f'"{self.name}"')
        self.compared = 0

    def edit(self, old, new):
        assert old in self.source
        self.source = self.source.replace(old, new)
        self.file.write_text(self.source)
        self.parse_again()

    def parse_again(self):
        token = self.stack.api.get(f"/dags/{self.figures.dags[1]}")["file_token"]
        with unless_the_run_has_moved_on(self.stack):
            self.stack.api.put(f"/parseDagFile/{token}")

    def rename(self, dag_id, constant):
        name = f"task_{self.chance.randrange(10**6)}"
        self.edit(f"\n{constant} = ", f'\n{constant} = "{name}"  # was ')

        def tasks():
            return [each["task_id"] for each in self.stack.api.get(f"/dags/{dag_id}/tasks")["tasks"]]

        wait_until(lambda: name in tasks(), f"the task {name}")

    def some_days(self):
        first, last = sorted(self.chance.choices(range(len(self.days)), k=2))
        return self.days[first : last + 1]

    def some_run(self, dags):
        dag_id = self.chance.choice(dags)
        return run_path(dag_id, self.stack.periods(dag_id, self.chance.choice(self.days))[0]["run_id"] or "gone")

    def correct(self):
        self.figures.send({day: self.chance.randrange(1000, 10_000) for day in self.some_days()})

    def clear(self):
        with unless_the_run_has_moved_on(self.stack):
            self.stack.api.post(f"{self.some_run(self.figures.dags)}/clear", {"dry_run": False})

    def mark(self):
        # Not the running total: the days after a marked one would rightly build on whatever it left.
        run = self.some_run(self.figures.dags[1:-1])
        with unless_the_run_has_moved_on(self.stack):
            self.stack.api.post(f"{run}/clear", {"dry_run": False})
            self.stack.api.patch(run, {"state": "success"})

    def delete_run(self):
        with unless_the_run_has_moved_on(self.stack):
            self.stack.api.delete(self.some_run(self.figures.dags))

    def pause(self):
        self.stack.pause(dag_id := self.chance.choice(self.figures.dags[1:]))
        self.correct()
        wait_until(self.figures.all_loaded, "the correction", interval=1)
        self.assert_no_wrong_figure_is_done()
        self.stack.pause(dag_id, False)

    def backfill(self):
        done = self.figures.backfill(self.chance.choice(self.figures.dags), self.some_days(), "--rerun", check=False)
        assert done.returncode == 0 or any(word in done.stdout for word in ("FAILED", "BLOCKED")), done

    def rename_link(self):
        self.rename(self.figures.dags[1], "LINK_TASK")

    def rename_awaited_task(self):
        self.rename(self.name, "LOAD_TASK")

    def remove_upstream(self):
        self.correct()
        self.edit("WITH_UPSTREAM = True", "WITH_UPSTREAM = False")

        def gone():
            self.parse_again()  # Airflow gives a DAG up only once its file was parsed without it 50 s later.
            return not is_parsed(self.stack.api, self.name)

        wait_until(gone, "the DAG to be gone", timeout=240, interval=10)
        self.assert_no_wrong_figure_is_done()
        self.edit("WITH_UPSTREAM = False", "WITH_UPSTREAM = True")
        self.stack.wait_for_dag(self.name)

    def clean_up(self):
        self.stack.sql(
            f"""UPDATE dag_run SET start_date = start_date - interval '100 days'
                WHERE starts_with(dag_id, '{self.name}') AND state = 'success'""",
            "airflow",
        )
        self.stack.exec("airflow-keeper", "python", "-m", "stackops.keeper.housekeeping")

    def restart_keeper(self):
        self.stack.compose("kill", "airflow-keeper")
        try:
            self.clear()
            self.assert_no_wrong_figure_is_done()
        finally:
            self.stack.restart("airflow-keeper")

    def not_right(self):
        return not_right(self.stack, self.figures.dags, self.days[0], self.days[-1])

    def assert_no_wrong_figure_is_done(self):
        before = self.figures.values()
        admitted = {(each["dag_id"], each["day"]) for each in self.not_right() if not only_outdated(each)}
        # Only a figure that stood still meanwhile can be held against its state.
        steady = {key: pair for key, pair in self.figures.values().items() if before.get(key) == pair}
        self.compared += len(steady)
        assert {key: pair for key, pair in steady.items() if pair[0] != pair[1] and key not in admitted} == {}

    def settle(self):
        settle(self.stack, self.figures.dags, self.days[0], self.days[-1], timeout=600)


@pytest.mark.parametrize(
    ("seed", "day_count", "events"),
    [
        pytest.param(1, 3, QUICK, id="quick"),
        *(
            pytest.param(seed, 5, QUICK * 2 + SLOW, id=f"seed-{seed}", marks=[pytest.mark.long, pytest.mark.disruptive])
            for seed in (2, 3)
        ),
    ],
)
def test_a_random_history(stack, seed, day_count, events):
    history = History(stack, seed, days := days_from("2014-01-30", day_count))
    figures = history.figures
    stack.sql(f"CREATE TABLE {history.name} (LIKE amounts)")
    history.file.write_text(history.source)
    try:
        figures.load()
        for dag_id in figures.dags[1:]:
            figures.backfill(dag_id, days)
        for event in history.chance.sample(events, len(events)):
            print(event)
            getattr(history, event)()
            history.assert_no_wrong_figure_is_done()

        wait_until(figures.all_loaded, "the last corrections", timeout=240, interval=1)
        history.settle()
        for dag_id in figures.dags:
            stack.api.post("/harmless", {"dag_id": dag_id, "every_change": True}, prefix="/stackkit")
        history.assert_no_wrong_figure_is_done()
        assert history.compared > len(events) * len(days)
        assert all(each["reason"] for each in history.not_right())

        for dag_id in figures.dags:
            if left := [each["day"] for each in history.not_right() if each["dag_id"] == dag_id]:
                figures.backfill(dag_id, left, "--rerun", check=False)
                history.settle()
        assert figures.wrong() == {}
        for dag_id in figures.dags:
            assert json.loads(stack.cli("stale", dag_id, "--json").stdout)["periods"] == []
    finally:
        for dag_id in figures.dags:
            with unless_the_run_has_moved_on(stack):
                stack.api.patch(f"/dags/{dag_id}", {"is_paused": True})
        history.file.unlink()
