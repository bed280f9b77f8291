"""The keeper and the routes on a real metadata database, with Airflow's own scheduling rules and pretended workers."""

import contextlib
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest

LINK_TOKEN = "link-token"


def quiet_dag(dag_id, schedule=None, **options):
    """A DAG that the scheduler would leave alone, unless `first_day` is given."""
    from airflow.sdk import DAG

    import stackkit

    quiet = {"first_day": "2999-01-01", "deadline": None, "default_args": {"retries": 0}}
    return DAG(dag_id, **(schedule or stackkit.daily)(**quiet | options))


def work(task_id="work", **options):
    from airflow.providers.standard.operators.bash import BashOperator

    return BashOperator(task_id=task_id, bash_command="true", **options)


class Pipelines:
    def __init__(self, metadata, monkeypatch):
        from stackops.airflow_compat import logins, run_history

        self.metadata, self.session = metadata, metadata.session
        self.failing = set()  # (dag_id, label): the tasks of that period fail.
        self.skipping = set()  # (dag_id, label): the tasks of that period skip themselves.
        self.slow = set()  # (dag_id, label): the tasks of that period stay running.
        self.executed = []  # (dag_id, label) of each run that has ended, in order.
        self.on_task = lambda dag_id, period, task_id: None
        self.facts = lambda dag_id, period, task_id: None  # What a task records.
        self.code_on_worker = {}  # By DAG, the versions that its tasks report, if not that of the stored DAG.
        self.forbidden = set()  # (method, dag_id): what the user of `client` may not do with runs.
        run_history.index_changes(self.session)
        self.session.commit()
        monkeypatch.setenv("AIRFLOW__STACKKIT__LINK_TOKEN", LINK_TOKEN)
        monkeypatch.setattr(
            logins, "readable_dags", lambda user: {name for (name,) in metadata.sql("SELECT dag_id FROM dag")}
        )
        monkeypatch.setattr(logins, "may_use_runs", lambda user, *what: what not in self.forbidden)

    def add(self, *dags, paused=False):
        self.metadata.add_dag(*dags, paused=paused)
        self.metadata.sql("UPDATE dag_version SET created_at = created_at - interval '1 minute'")

    def add_with_code(self, dag, **files):
        """With a fingerprint, as in `query="v1"`."""
        from stackkit.code_versions import KEY

        dag.default_args = {**dag.default_args, KEY: {f"dags/{name}.sql": text for name, text in files.items()}}
        self.add(dag)

    @contextlib.contextmanager
    def view(self):
        from stackops.airflow_compat.sessions import new_session
        from stackops.pipelines.view import View

        with new_session() as session:
            yield View(session)

    def client(self):
        """Of the routes under /stackkit, without that prefix, logged in."""
        from fastapi.testclient import TestClient

        from stackops.airflow_compat.logins import get_user
        from stackops.web.app import app

        app.dependency_overrides[get_user] = lambda: SimpleNamespace(get_name=lambda: "ada", get_id=lambda: "1")
        return TestClient(app, headers={"Authorization": f"Bearer {LINK_TOKEN}"})

    # ---- How things stand ----

    def period(self, dag_id, day):
        with self.view() as view:
            return view.cadence(dag_id).period_of_day(date.fromisoformat(str(day)))

    def state(self, dag_id, day):
        with self.view() as view:
            return view.state(dag_id, view.cadence(dag_id).period_of_day(date.fromisoformat(str(day))))

    def states(self, dag_id, first, last):
        with self.view() as view:
            periods = list(view.cadence(dag_id).periods_of_days(date.fromisoformat(first), date.fromisoformat(last)))
            return [state.state for state in view.states({dag_id: periods})[dag_id].values()]

    def run(self, dag_id, day):
        """Airflow's own object for the period's deciding run."""
        from airflow.models import DagRun

        self.session.expire_all()
        return DagRun.find(dag_id=dag_id, run_id=self.state(dag_id, day).run_id, session=self.session)[0]

    # ---- What a person does in Airflow ----

    def trigger(self, dag_id, day, run_type="scheduled", **fields):
        return self.metadata.add_run(
            dag_id, self.period(dag_id, day).logical_date, "queued", run_type=run_type, **fields
        )

    def clear(self, dag_id, day, task_ids=None):
        self.metadata.dag(dag_id).clear(run_id=self.run(dag_id, day).run_id, task_ids=task_ids, session=self.session)
        self.session.commit()

    def delete(self, dag_id, day):
        run_id = self.state(dag_id, day).run_id
        self._log("delete_dag_run", dag_id=dag_id, run_id=run_id)
        self.metadata.sql("DELETE FROM dag_run WHERE dag_id = %s AND run_id = %s", [dag_id, run_id])
        self.session.expunge_all()

    def mark(self, dag_id, day, task_id=None):
        """As successful, as the REST API does it."""
        from airflow.api.common.mark_tasks import set_dag_run_state_to_success

        dag, run_id = self.metadata.dag(dag_id), self.run(dag_id, day).run_id
        event = "patch_task_instance" if task_id else "patch_dag_run"
        self._log(event, dag_id=dag_id, run_id=run_id, task_id=task_id, extra='{"state": "success"}')
        if task_id:
            dag.set_task_instance_state(task_id=task_id, run_id=run_id, state="success", session=self.session)
        else:
            set_dag_run_state_to_success(dag=dag, run_id=run_id, commit=True, session=self.session)
        self.session.commit()

    def pause(self, dag_id, paused=True):
        self.metadata.sql("UPDATE dag SET is_paused = %s WHERE dag_id = %s", [paused, dag_id])

    def remove_file(self, dag_id, removed=True):
        self.metadata.sql("UPDATE dag SET is_stale = %s WHERE dag_id = %s", [removed, dag_id])

    # ---- The services ----

    def keep(self):
        """One round of the keeper. Returns whether it started anything."""
        from stackops.keeper.reruns import keep_up
        from stackops.pipelines import plans

        starts = "SELECT count(*) FROM log WHERE event = 'run again'"
        before = self.metadata.sql(starts)
        more = True
        while more:  # A long history that is new to the keeper takes several.
            with self.view() as view:
                keep_up(view)
                more = view.changes.postponed
        with self.view() as view:
            plans.close_finished(view)
        return self.metadata.sql(starts) != before

    def work(self):
        """Start the runs that Airflow would, and take each as far as it can go. Returns whether any moved."""
        from airflow.models import DagRun

        self.session.expire_all()
        moved = False
        while queued := list(DagRun.get_queued_dag_runs_to_set_running(self.session)):
            queued[0].state, moved = "running", True
            self.session.commit()
        for run in DagRun.find(state="running", session=self.session):
            if not (run.dag_model.is_paused or run.dag_model.is_stale):
                moved |= self._advance(run)
        self.session.commit()
        return moved

    def settle(self):
        """Until nothing moves any more. Returns what ran meanwhile."""
        before, calm = len(self.executed), 0
        for _ in range(500):
            calm = 0 if self.keep() | self.work() else calm + 1
            if calm == 2:
                return self.executed[before:]
        raise AssertionError(f"No rest: {self.executed[-10:]}")

    def _advance(self, run):
        from stackkit.periods import cadence_of

        run.dag = dag = self.metadata.dag(run.dag_id)
        cadence, moved = cadence_of(dag.timetable), False
        period = cadence.period_of_run(run.logical_date, run.run_after)
        name = run.dag_id, cadence.label(period)
        while run.state == "running":
            before = {task.task_id: task.state for task in run.get_task_instances(session=self.session)}
            ready, _ = run.update_state(session=self.session, execute_callbacks=False)
            for task in ready:
                task.state, task.try_number, task.start_date = "scheduled", task.try_number + 1, None
            self.session.commit()
            tasks = run.get_task_instances(session=self.session)
            for task in tasks:
                has_pool = task.state == "scheduled" and self.metadata.sql(
                    "SELECT 1 FROM slot_pool WHERE pool = %s", [task.pool]
                )
                if has_pool or task.state in ("running", "deferred"):
                    self._execute(task, dag.get_task(task.task_id), name, period)
            if before == {task.task_id: task.state for task in tasks} and run.state == "running":
                return moved
            moved = True
        self.executed.append(name)
        return True

    def _execute(self, task, operator, name, period):
        from stackkit import facts
        from stackkit.links.link import Link

        if task.state == "scheduled":
            task.state, task.end_date = "running", None
            task.start_date = task.queued_dttm = datetime.now(UTC)
            self._log("running", dag_id=task.dag_id, run_id=task.run_id, logical_date=period.logical_date)
            self._report_code(task, operator)
        if (link := Link.of_task(operator)) is not None:
            question = {"dag_id": task.dag_id, "run_id": task.run_id, "task_id": task.task_id, "link": link.to_json()}
            verdict = self.client().post("/links/look", json=[question]).raise_for_status().json()[0]["verdict"]
            state = {"passed": "success", "skipped": "skipped", "waiting": "deferred"}.get(verdict, "failed")
        elif name in self.skipping:
            state = "skipped"
        elif name in self.slow:
            return
        elif (state := "failed" if name in self.failing else "success") == "success":
            self.on_task(task.dag_id, period, task.task_id)
            if recorded := self.facts(task.dag_id, period, task.task_id):
                self.push(task, facts.KEY, recorded)
        task.state, task.end_date = state, None if state == "deferred" else datetime.now(UTC)
        names = ("dag_id", "run_id", "task_id", "map_index", "try_number")
        self._log(state, **{each: getattr(task, each) for each in names})

    def _report_code(self, task, operator):
        from stackkit.code_versions import files_of, version_of, xcom_keys

        its_own = "dag_id = %s AND run_id = %s AND task_id = %s"
        self.metadata.sql(f"DELETE FROM xcom WHERE {its_own}", [task.dag_id, task.run_id, task.task_id])
        if (stored := version_of(files_of(operator.dag))) and not task.operator.endswith("Sensor"):
            for version in self.code_on_worker.get(task.dag_id, [stored]):
                for key in xcom_keys(task.id, version):
                    self.push(task, key, True)

    def push(self, task, key, value):
        """As the route that workers call does it."""
        from airflow.models.xcom import XComModel

        names = {each: getattr(task, each) for each in ("dag_id", "run_id", "task_id", "map_index")}
        XComModel.set(key=key, value=value, serialize=False, session=self.session, **names)
        self.session.commit()

    def _log(self, event, **fields):
        from airflow.models import Log

        self.session.add(entry := Log(event=event, **fields))
        entry.logical_date = fields.get("logical_date")
        self.session.commit()


@pytest.fixture
def pipelines(metadata, monkeypatch):
    return Pipelines(metadata, monkeypatch)
