"""A session on the metadata database."""

from contextlib import AbstractContextManager

from airflow.utils.session import create_session
from sqlalchemy.orm import Session


def new_session() -> AbstractContextManager[Session]:
    """Its own, not the thread's. It commits on leaving, or rolls back after an error."""
    return create_session(scoped=False)
