"""A twin is green only if no task failed and every check ran and passed."""

import numpy
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, task, task_group
from airflow.sdk.exceptions import AirflowSkipException

from stackkit import create_test_dag


def passes():
    return True


def breaks():
    raise RuntimeError("broken")


def skips():
    raise AirflowSkipException


def step(task_id, function=passes, **options):
    return PythonOperator(task_id=task_id, python_callable=function, **options)


def test_checks_run_after_all_work_and_before_the_teardown(run_twin, tmp_path):
    scratch = tmp_path / "scratch"

    @task
    def double(number):
        return 2 * number

    @task
    def write(numbers):
        scratch.write_text(str(sum(numbers)))

    @task_group
    def quadruple(number):
        return double(task_group(group_id="inner")(lambda: double(number))())

    with DAG("shapes") as dag:
        numbers = double.expand(number=task(task_id="numbers")(lambda: [1, 2])())
        create = step("create", scratch.touch)
        remove = step("remove", lambda: scratch.unlink()).as_teardown(setups=create)
        create >> write(quadruple.expand(number=numbers)) >> remove
        task.branch(task_id="branch")(lambda: "taken")() >> [EmptyOperator(task_id="taken"), step("other")]
        task.short_circuit(task_id="stop")(lambda: False)() >> step("stopped")
        task.branch(task_id="last_branch")(lambda: None)()
        unused = step("unused_setup", skips)
        unused >> step("unused") >> step("unused_teardown").as_teardown(setups=unused)

    @task
    def sum_is_right():
        return scratch.read_text() == "24"

    shared = BashOperator(task_id="file_exists", bash_command=f"test -s {scratch}")
    create_test_dag(dag, [shared])
    state, tasks = run_twin(create_test_dag(dag, [sum_is_right, shared]))

    skipped = {"other", "stopped", "twin_after_last_branch", "unused_setup", "unused", "unused_teardown"}
    assert {name: state for name, state in tasks.items() if state != "success"} == dict.fromkeys(skipped, "skipped")
    assert {"twin_checks.sum_is_right", "twin_checks.file_exists", "quadruple.inner.double[1]"} < set(tasks)
    assert state == "success"
    assert not scratch.exists()


def test_a_failure_that_production_would_hide_is_red_and_the_teardown_still_runs(run_twin):
    with DAG("hidden") as dag:
        step("broken", breaks) >> step("carries_on", trigger_rule="all_done") >> step("tidy").as_teardown()

    state, tasks = run_twin(create_test_dag(dag, [passes]))

    assert state == "failed"
    assert tasks["twin_checks.passes"] == "upstream_failed"
    assert tasks["carries_on"] == tasks["tidy"] == "success"


def test_a_failed_teardown_is_red(run_twin):
    with DAG("untidy") as dag:
        EmptyOperator(task_id="work") >> step("tidy", breaks).as_teardown()

    state, tasks = run_twin(create_test_dag(dag, [passes]))

    assert (state, tasks["twin_checks.passes"]) == ("failed", "success")


def test_a_skipped_check_is_red(run_twin):
    with DAG("unchecked") as dag:
        EmptyOperator(task_id="work")

    state, tasks = run_twin(create_test_dag(dag, [skips]))

    assert (state, tasks["twin_checks.skips"]) == ("failed", "skipped")


def test_a_check_that_returns_false_fails(run_twin):
    with DAG("false") as dag:
        EmptyOperator(task_id="work")
    checks = {
        "function": lambda: False,
        "numpy": lambda: numpy.array([False]).all(),
        "operator": step("any_name", lambda: False),
        "decorated": task(lambda: False, task_id="any_name"),
        "mapped": PythonOperator.partial(task_id="any_name", python_callable=lambda good: good).expand(
            op_args=[[True], [False]]
        ),
        "silent": lambda: None,
    }

    state, tasks = run_twin(create_test_dag(dag, checks))

    results = {name.split(".")[1]: state for name, state in tasks.items() if "twin_checks" in name}
    failed = dict.fromkeys(["function", "numpy", "operator", "decorated", "mapped[1]"], "failed")
    assert results == failed | {"mapped[0]": "success", "silent": "success"}
    assert state == "failed"


def test_preparation_comes_before_every_task(run_twin):
    order = []
    with DAG("prepared") as dag:
        step("eager", lambda: order.append("work"), trigger_rule="always")

    state, _ = run_twin(create_test_dag(dag, prepare={"seed": lambda: order.append("seed")}))

    assert (state, order) == ("success", ["seed", "work"])
