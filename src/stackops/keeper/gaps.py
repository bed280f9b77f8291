"""Gives a run to each period that the scheduler stepped over.

The scheduler goes on from a DAG's latest run. A backfill of yesterday, made while the DAG is still
catching up after a pause, would otherwise leave the days between without a run for good.
"""

from sqlalchemy import text

from stackops.keeper import progress
from stackops.pipelines.looking import View
from stackops.pipelines.rerun import run_again

NEXT_RUNS = text("""
    SELECT dag_id, next_dagrun FROM dag d
    WHERE NOT is_paused AND next_dagrun IS NOT NULL AND EXISTS (SELECT FROM backfill WHERE dag_id = d.dag_id)
""")


def fill_gaps(view: View) -> None:
    for dag in view.session.execute(NEXT_RUNS).all():
        entry, name = view.catalog.get(dag.dag_id), f"gaps/{dag.dag_id}"
        if not entry or not entry.shape.first_day:
            continue
        cadence = entry.shape.periods()
        first = cadence.midnight(entry.shape.first_day)
        checked = progress.reached(view.session, name) or first
        periods = list(cadence.periods_between(max(first, checked), dag.next_dagrun))
        view.history.load(dag.dag_id, cadence, periods)
        for period in periods:
            if view.run(dag.dag_id, period) is None:
                run_again(view, dag.dag_id, period, "The scheduler stepped over this period.")
        progress.reach(view.session, name, dag.next_dagrun)
