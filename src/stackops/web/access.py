"""Who may see what. A plugin's routes are open unless they ask, so each of ours depends on one of these."""

import hmac
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from airflow.configuration import conf
from fastapi import Depends, Header, HTTPException
from sqlalchemy.orm import Session

from stackops.airflow_compat import logins
from stackops.airflow_compat.logins import GetUserDep
from stackops.airflow_compat.sessions import new_session
from stackops.pipelines.view import View


def one_moment(session: Session) -> View:
    """Or a day that the keeper clears meanwhile could look both finished and up to date. It begins a transaction."""
    session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
    return View(session)


def _snapshot() -> Iterator[View]:
    with new_session() as session:
        yield one_moment(session)


def _writing_view() -> Iterator[View]:
    with new_session() as session:
        yield View(session)


def _readable_dags(user: GetUserDep) -> set[str]:
    return logins.readable_dags(user)


ReadableDags = Annotated[set[str], Depends(_readable_dags)]


def _visible_dags(user: GetUserDep, readable: ReadableDags) -> set[str]:
    return {dag_id for dag_id in readable if logins.may_use_runs(user, "GET", dag_id)}


def require_link_token(authorization: Annotated[str, Header()] = "") -> None:
    expected = f"Bearer {conf.get_mandatory_value('stackkit', 'link_token')}"
    if not hmac.compare_digest(authorization.encode(), expected.encode()):
        raise HTTPException(401, "This needs the link token.")


def require_may_start(user: Any, visible: set[str], plan: dict[str, Any]) -> None:
    """`plan` is a preview of all DAGs. What only follows needs no right: it would follow a Clear as well."""
    for dag in plan["dags"]:
        if runs := [period for period in dag["periods"] if period["role"] == "run"]:
            require_may_edit(user, visible, [dag["dag_id"]])
            creates = any(period["run_id"] is None for period in runs)
            if creates and not logins.may_use_runs(user, "POST", dag["dag_id"]):
                raise HTTPException(403, f"You may not create runs of {dag['dag_id']}.")


def require_may_edit(user: Any, visible: set[str], dag_ids: Iterable[str]) -> None:
    for dag_id in dag_ids:
        if dag_id not in visible:
            raise HTTPException(403, "That takes in a DAG whose runs you may not see.")
        if not logins.may_use_runs(user, "PUT", dag_id):
            raise HTTPException(403, f"You may not edit the runs of {dag_id}.")


# Scope "function" commits before the answer is sent.
CurrentView = Annotated[View, Depends(_snapshot, scope="function")]
WritingView = Annotated[View, Depends(_writing_view, scope="function")]
VisibleDags = Annotated[set[str], Depends(_visible_dags)]  # Those whose runs the user may read.
