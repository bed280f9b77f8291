"""Open alerts for the UI, and the way in for alerts of tasks on other machines."""

from typing import Any

from fastapi import APIRouter, Depends, HTTPException

from stackkit.alerts.spool import Note
from stackops.airflow_compat import logins
from stackops.airflow_compat.logins import GetUserDep
from stackops.airflow_compat.sessions import new_session
from stackops.alerts import store
from stackops.web.access import VisibleDags, require_link_token

router = APIRouter(prefix="/alerts")


@router.post("", status_code=204, dependencies=[Depends(require_link_token)])
def take(note: Note) -> None:
    with new_session() as session:
        store.take(session, note)


@router.get("")
def open_alerts(visible: VisibleDags) -> dict[str, Any]:
    with new_session() as session:
        return {"alerts": _for(visible, store.shown(session))}


@router.post("/{alert_id}/dismiss", status_code=204)
def dismiss(alert_id: int, visible: VisibleDags, user: GetUserDep) -> None:
    editable = {dag_id for dag_id in visible if logins.may_use_runs(user, "PUT", dag_id)}
    with new_session() as session:
        alerts = [alert for alert in store.shown(session) if alert["id"] == alert_id]
        if not _for(visible, alerts):
            raise HTTPException(404, "There is no such open alert.")
        if not _for(editable, alerts):
            raise HTTPException(403, "Dismissing an alert needs the right to edit its DAG's runs.")
        store.dismiss(session, alert_id)


def _for(dag_ids: set[str], alerts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An alert about the stack itself is for anyone who has a DAG on it."""
    return [alert for alert in alerts if (alert["dag_id"] in dag_ids if alert["dag_id"] else dag_ids)]
