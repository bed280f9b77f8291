"""The calls into Airflow's ORM, which is not a public interface. tests/stack/test_follow.py covers each."""

from typing import Any

import pendulum
from airflow.models import DagRun
from airflow.models.dag_version import DagVersion
from airflow.models.dagbag import DagPriorityParsingRequest
from airflow.models.serialized_dag import SerializedDagModel
from airflow.timetables.base import TimeRestriction
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import select
from sqlalchemy.orm import Session

from stackkit.periods import Period


def serialized_dag(session: Session, serialized_id: Any) -> Any:
    model = session.get_one(SerializedDagModel, serialized_id)
    model.load_op_links = False
    return model.dag


def _latest(session: Session, dag_id: str) -> Any:
    return session.scalars(SerializedDagModel.latest_item_select_object(dag_id)).one().dag


def clear_run(session: Session, dag_id: str, run_id: str) -> None:
    run = session.scalars(select(DagRun).filter_by(dag_id=dag_id, run_id=run_id)).one()
    version = DagVersion.get_latest_version(dag_id, session=session)
    assert version
    run.dag = dag = _latest(session, dag_id)
    # A run whose tasks were cleaned out has nothing to clear until they are made again.
    run.verify_integrity(session=session, dag_version_id=version.id)
    dag.clear(run_id=run_id, dag_run_state=DagRunState.QUEUED, run_on_latest_version=True, session=session)


def create_run(session: Session, dag_id: str, period: Period, who: str) -> None:
    dag, start = _latest(session, dag_id), pendulum.instance(period.start)
    scheduled = dag.timetable.next_dagrun_info(
        last_automated_data_interval=None, restriction=TimeRestriction(start, None, catchup=True)
    )
    dag.create_dagrun(
        run_id=f"manual__{start.isoformat()}",
        logical_date=start,
        data_interval=scheduled.data_interval if scheduled else (start, pendulum.instance(period.end)),
        run_after=pendulum.now("UTC"),
        run_type=DagRunType.MANUAL,
        triggered_by=DagRunTriggeredByType.CLI,
        triggering_user_name=who,
        state=DagRunState.QUEUED,
        session=session,
    )


def request_parsing(session: Session, files: set[tuple[str, str]]) -> None:
    """`files` holds pairs of a bundle's name and a path in it."""
    request = DagPriorityParsingRequest
    asked = {tuple(row) for row in session.execute(select(request.bundle_name, request.relative_fileloc))}
    session.add_all(request(bundle, path) for bundle, path in files - asked)
