"""Who is asking the API server, and what they may do with a DAG's runs."""

from typing import Any, Literal

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep as GetUserDep
from airflow.api_fastapi.core_api.security import get_user as get_user
from airflow.providers.fab.www.views import get_safe_url, redirect
from flask import current_app
from flask_login import login_user
from werkzeug import Response


def log_in(user_id: int, then: str | None) -> Response | None:
    """As Airflow's login form does after a right password. None if the account is deactivated."""
    manager = current_app.appbuilder.sm  # type: ignore[attr-defined]
    if not (user := manager.load_user(user_id)):
        return None
    manager._rotate_session_id()
    manager.update_user_auth_stat(user)
    login_user(user)
    return redirect(get_safe_url(then))  # This one also sets the cookie with the API's token.


def readable_dags(user: Any) -> set[str]:
    return get_auth_manager().get_authorized_dag_ids(user=user, method="GET")


def may_use_runs(user: Any, method: Literal["GET", "PUT", "POST"], dag_id: str) -> bool:
    """Read, edit or create them."""
    return get_auth_manager().is_authorized_dag(
        method=method, access_entity=DagAccessEntity.RUN, details=DagDetails(id=dag_id), user=user
    )
