"""What a twin adds: preparation, then after production's tasks a gate, the checks and a verdict.

The last three are marked as teardowns, which a short-circuit or a skipped setup does not skip.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, BaseOperator, TaskGroup
from airflow.sdk.exceptions import AirflowFailException

from stackkit.airflow_compat import dag_copy
from stackkit.twins.marks import VERDICT

PREPARE, GATE, CHECKS = "twin_prepare", "twin_gate", "twin_checks"

Check = Callable[..., Any] | dag_copy.Operator
Checks = Iterable[Check] | Mapping[str, Check] | Check


def add_preparation(twin: DAG, steps: Checks) -> None:
    roots = twin.roots
    if added := _add_group(twin, PREPARE, steps):
        for root in roots:
            root.set_upstream(added)
            if not root.is_teardown:  # With nothing upstream, its own rule meant "run".
                dag_copy.set_argument(root, "trigger_rule", "all_success")


def add_checks(twin: DAG, checks: Checks) -> None:
    last_teardowns = [task for task in twin.teardowns if _only_teardowns_follow(task)]
    last_ids = {task.task_id for task in last_teardowns}
    gate = _add_gate([task for task in twin.tasks if task.task_id not in last_ids])

    added = _add_group(twin, CHECKS, checks)
    for check in added:
        check.is_teardown = True
    verdict = PythonOperator(task_id=VERDICT, python_callable=judge, trigger_rule="all_done", retries=2)
    verdict.is_teardown = verdict.on_failure_fail_dagrun = True

    gate.set_downstream(added)
    for task in added or [gate]:
        task.set_downstream([*last_teardowns, verdict])  # What a teardown removes may be what is checked.
    verdict.set_upstream(last_teardowns)


def judge(dag: DAG, ti: Any) -> None:
    """Airflow judges a run by its last tasks alone. This one fails unless all is well everywhere."""
    states: dict[str, set[str]] = {task_id: set() for task_id in dag.task_ids if task_id != VERDICT}
    for finished in ti.get_task_breadcrumbs(ti.dag_id, ti.run_id):
        if finished["task_id"] in states and finished["state"] != "removed":
            states[finished["task_id"]].add(finished["state"])
    faults = []
    for task_id, seen in states.items():
        good = {"success"} if task_id.startswith(f"{CHECKS}.") else {"success", "skipped"}
        if not seen or seen - good:
            faults.append(f"{task_id} ({', '.join(sorted(seen - good)) or 'not finished'})")
    if faults:
        raise AirflowFailException(f"{dag.dag_id} did not pass: {', '.join(faults)}")


def _only_teardowns_follow(task: Any) -> bool:
    return all(later.is_teardown for later in task.get_flat_relatives(upstream=False))


def _add_gate(work: list[Any]) -> BaseOperator:
    """After every task and not only the last ones, which may be done or skipped while others run."""
    gate = EmptyOperator(task_id=GATE, trigger_rule="none_failed")
    gate.is_teardown = True
    for task in work:
        # A branch skips what directly follows it, and a teardown after a setup would become its own.
        if not (task.is_setup or task.inherits_from_skipmixin):
            gate.set_upstream(task)
        elif all(later.is_teardown for later in task.downstream_list):
            spacer = EmptyOperator(task_id=f"twin_after_{task.task_id}", trigger_rule="all_success")
            task >> spacer >> gate
    return gate


def _add_group(twin: DAG, group_id: str, checks: Checks) -> list[Any]:
    if not (named := _by_name(checks)):
        return []
    group = TaskGroup(group_id, dag=twin)
    return [_add_check(name, check, group) for name, check in named]


def _by_name(checks: Checks) -> list[tuple[str, Any]]:
    if isinstance(checks, Mapping):
        return list(checks.items())
    listed = list(checks) if isinstance(checks, Iterable) else [checks]
    named = [(_name_of(check), check) for check in listed]
    names = [name for name, _ in named]
    if unclear := [name for name in names if names.count(name) > 1 or name == "<lambda>"]:
        raise ValueError(f"The check {unclear[0]} needs a name of its own. Pass a dict: {{'name': check}}.")
    return named


def _name_of(check: Any) -> str:
    if isinstance(check, dag_copy.Operator):
        return check.task_id
    return getattr(getattr(check, "func", check), "__name__", type(check).__name__)  # `func` of a partial.


def _add_check(name: str, check: Any, group: TaskGroup) -> Any:
    if isinstance(check, dag_copy.Operator):
        task = _adopt(name, check, group)
        _fail_when(task, lambda result: result is False or repr(result) == "np.False_")
    elif hasattr(check, "override"):  # A @task function that has not been called.
        task = check.override(task_id=name, task_group=group, retries=0)().operator
        _fail_when(task, _is_falsy)
    elif callable(check):
        task = PythonOperator(task_id=name, task_group=group, python_callable=check, retries=0, do_xcom_push=False)
        _fail_when(task, _is_falsy)
    else:
        raise TypeError(f"A check is a function or an operator, not {check!r}. Pass it without calling it.")
    dag_copy.set_argument(task, "trigger_rule", "all_success")
    return task


def _adopt(name: str, operator: Any, group: TaskGroup) -> Any:
    if operator.get_dag():
        raise ValueError(f"The check {name} belongs to the DAG {operator.dag_id}. Create it outside any DAG.")
    task = dag_copy.copy_graph(operator)  # The next twin may want the same check.
    task.task_id = group.child_id(name)
    group.add(task)
    group.dag.add_task(task)
    return task


def _is_falsy(result: Any) -> bool:
    return result is not None and not result


def _fail_when(task: Any, is_failure: Callable[[Any], bool]) -> None:
    own_hook = dag_copy.get_argument(task, "post_execute")

    def after_check(context: Any, result: Any) -> Any:
        if is_failure(result):
            raise AirflowFailException(f"The check returned {result!r}.")
        return own_hook(context, result) if own_hook else None

    dag_copy.set_argument(task, "post_execute", after_check)
