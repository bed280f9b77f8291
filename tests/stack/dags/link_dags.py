"""DAGs for the tests of links, following and backfills. None is ever scheduled."""

from datetime import timedelta

import pendulum
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, TaskGroup, Variable, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

import stackkit
from stackkit.links.sensor import LinkSensor

QUIET = {
    "first_day": "2999-01-01",
    "deadline": None,
    "default_args": {"retries": 0},
    "is_paused_upon_creation": False,
    "tags": ["no-alerts"],
}


def make(dag_id, schedule=stackkit.daily, **options):
    globals()[dag_id] = DAG(dag_id, **schedule(**QUIET | options))
    return globals()[dag_id]


def end_as(outcome):
    if outcome == "skipped":
        raise AirflowSkipException
    if outcome == "failed":
        raise ValueError("told to fail")


@task
def half(which):
    end_as(get_current_context()["dag_run"].conf.get(which))


@task
def work():
    """Ends as the variable `<dag>_<day>` says."""
    end_as(Variable.get(f"{get_current_context()['dag'].dag_id}_{stackkit.business_day()}", None))


with make("parts"):
    half.override(task_id="mapped").expand(which=["first", "second"])
    with TaskGroup("group"):
        half.override(task_id="first")("first")
        half.override(task_id="second")("second")

with make("parts_waiter"):
    stackkit.wait_for("parts", task_id="whole")
    stackkit.wait_for("parts", "mapped", task_id="mapped")
    stackkit.wait_for("parts", group="group", task_id="group")
    stackkit.wait_for("parts", ["group.first", "group.second"], task_id="several")

with make("typos"):
    stackkit.wait_for("prats", task_id="dag")
    stackkit.wait_for("parts", "maped", task_id="task")
    stackkit.wait_for("parts", group="grup", task_id="group")

with make("plain_days"):
    EmptyOperator(task_id="work")
with make("plain_hours", stackkit.hourly):
    EmptyOperator(task_id="work")
with make("at_six", at="06:00"):
    stackkit.wait_for("plain_days")
with make("day_after"):
    stackkit.wait_for("plain_days", offset=timedelta(days=-1))
with make("all_hours"):
    stackkit.wait_for("plain_hours")
with make("all_days", stackkit.weekly):
    stackkit.wait_for("plain_days")
with make("never_on", is_paused_upon_creation=True):
    EmptyOperator(task_id="work")


class CrashesOnce(LinkSensor):
    def execute_complete(self, context, event=None):
        if context["ti"].try_number == 1:
            raise RuntimeError("a crash at the end of the wait")
        super().execute_complete(context, event)


with make("impatient"):
    CrashesOnce(
        task_id="wait",
        external_dag_id="never_on",
        link_options={"follow": True, "offset_seconds": 0},
        timeout=4,
        retries=1,
        retry_delay=timedelta(),
    )

# top -> middle -> lower -> bottom, and top -> bottom
with make("top", max_active_runs=2):
    work()
with make("middle"):
    stackkit.wait_for("top")
with make("lower"):
    stackkit.wait_for("middle")
with make("bottom"):
    stackkit.wait_for("top")
    stackkit.wait_for("lower")

with make("source"):
    work()
with make("reader"):
    stackkit.wait_for("source") >> EmptyOperator(task_id="work")
with make("opted_out"):
    stackkit.wait_for("source", follow=False)
with make("held"):
    stackkit.wait_for("source") >> PythonSensor(
        task_id="gate", python_callable=lambda: Variable.get("gate", None), poke_interval=0.5
    )

with make("ping"):
    EmptyOperator(task_id="serve") >> stackkit.wait_for("pong")
with make("pong"):
    stackkit.wait_for("ping", "serve")

with make("in_order", max_active_runs=1, default_args={"retries": 0, "depends_on_past": True}):
    work()
with make("no_pool"):
    work.override(pool="not_made_yet")()
with make("switched_on"):
    EmptyOperator(task_id="work")
with make("switched_off", is_paused_upon_creation=True):
    stackkit.wait_for("switched_on")

CHICAGO = pendulum.timezone("America/Chicago")
with DAG(
    "half_past_two",
    schedule="30 2 * * *",
    start_date=pendulum.datetime(2026, 1, 1, tz=CHICAGO),
    end_date=pendulum.datetime(2026, 4, 1, tz=CHICAGO),
    is_paused_upon_creation=False,
    tags=["no-alerts"],
):
    EmptyOperator(task_id="work")
