"""Gives a run to each period that the scheduler stepped over.

The scheduler goes on from a DAG's latest run. A backfill of yesterday, made while the DAG is still
catching up after a pause, would otherwise leave the days between without a run for good.
"""

from stackops import progress
from stackops.airflow_compat import run_control
from stackops.keeper.isolation import each_dag
from stackops.pipelines import requests
from stackops.pipelines.view import View


def fill_gaps(view: View) -> None:
    for dag_id in sorted(run_control.backfilled_dags(view.session) | requests.backfilled_dags(view)):
        entry, name = view.catalog.get(dag_id), f"gaps/{dag_id}"
        if not entry or entry.paused or not (entry.outline.business_days and entry.outline.catches_up):
            continue
        first_day, until, checked = (
            entry.outline.first_day,
            entry.next_logical_date,
            progress.reached(view.session, name),
        )
        if first_day and until and checked != until and dag_id in view.changes.among:
            with each_dag(view, dag_id, "looking for skipped periods"):
                cadence = entry.outline.periods()
                first = cadence.midnight(first_day)
                periods = cadence.periods_between(max(first, checked or first), until)
                missing = [period for period in periods if view.run(dag_id, period) is None]
                requests.add(view, dag_id, missing, "The scheduler stepped over this period.", any_run_will_do=True)
                progress.reach(view.session, name, until)
