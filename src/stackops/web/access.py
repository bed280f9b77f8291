"""Who may see what. A plugin's routes are open unless they ask, so each of ours depends on one of these."""

import hmac
from collections.abc import Iterator
from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.configuration import conf
from airflow.utils.session import create_session
from fastapi import Depends, Header, HTTPException

from stackops.pipelines.looking import View


def _view() -> Iterator[View]:
    with create_session(scoped=False) as session:
        yield View(session)


def _readable_dags(user: GetUserDep) -> set[str]:
    return get_auth_manager().get_authorized_dag_ids(user=user, method="GET")


def require_link_token(authorization: Annotated[str, Header()] = "") -> None:
    expected = f"Bearer {conf.get_mandatory_value('stackkit', 'link_token')}"
    if not hmac.compare_digest(authorization.encode(), expected.encode()):
        raise HTTPException(401, "This needs the link token.")


# Scope "function" commits before the answer is sent.
CurrentView = Annotated[View, Depends(_view, scope="function")]
ReadableDags = Annotated[set[str], Depends(_readable_dags)]
