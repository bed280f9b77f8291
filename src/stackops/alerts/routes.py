"""Open alerts for the UI, and the way in for alerts of tasks on other machines."""

from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.utils.session import create_session
from fastapi import APIRouter, Depends, HTTPException

from stackkit.alerts.spool import Note
from stackops.alerts import store
from stackops.web.access import ReadableDags, require_link_token

router = APIRouter(prefix="/alerts")


@router.post("", status_code=204, dependencies=[Depends(require_link_token)])
def take(note: Note) -> None:
    with create_session(scoped=False) as session:
        store.take(session, note)


@router.get("")
def open_alerts(readable: ReadableDags) -> dict[str, Any]:
    with create_session(scoped=False) as session:
        return {"alerts": _for(readable, store.shown(session))}


@router.post("/{alert_id}/dismiss", status_code=204)
def dismiss(alert_id: int, readable: ReadableDags, user: GetUserDep) -> None:
    editable = get_auth_manager().get_authorized_dag_ids(user=user, method="PUT")
    with create_session(scoped=False) as session:
        alerts = [alert for alert in store.shown(session) if alert["id"] == alert_id]
        if not _for(readable, alerts):
            raise HTTPException(404, "There is no such open alert.")
        if not _for(editable, alerts):
            raise HTTPException(403, "Dismissing an alert needs the right to edit its DAG.")
        store.dismiss(session, alert_id)


def _for(dag_ids: set[str], alerts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An alert about the stack itself is for anyone who has a DAG on it."""
    return [alert for alert in alerts if (alert["dag_id"] in dag_ids if alert["dag_id"] else dag_ids)]
