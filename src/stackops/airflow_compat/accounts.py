"""The accounts of the UI: local ones, and those of people who come from the sign-on provider."""

from collections.abc import Collection
from typing import Any

from airflow.providers.fab.auth_manager.fab_auth_manager import FabAuthManager
from airflow.providers.fab.auth_manager.models import Role, User
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session
from werkzeug.security import generate_password_hash

from stackops.airflow_compat.sessions import new_session
from stackops.errors import Problem

# A person's account is found by their key alone. It is kept as the address, which is unique and only admins can edit.
FROM_PROVIDER = "@sso.invalid"


def is_from_provider(user: User | None) -> bool:
    return user is not None and user.email.endswith(FROM_PROVIDER)


def listing() -> list[dict[str, Any]]:
    with new_session() as session:
        return [
            {
                "name": user.username,
                "roles": sorted({role.name for holder in (user, *user.groups) for role in holder.roles}),
                "kind": "sign-on" if is_from_provider(user) else "local",
                "active": bool(user.active),
            }
            for user in session.scalars(select(User).order_by(User.username))
        ]


def add_local(name: str, role: str, password: str) -> None:
    with new_session() as session:
        _take_turns(session)
        email = f"{name}@example.invalid"
        if taken := _named(session, name) or session.scalar(select(User).filter_by(email=email)):
            raise Problem(f"There is already an account {taken.username}.")
        user = User(username=name, email=email, first_name=name, last_name="", roles=_roles(session, [role]))
        user.password = generate_password_hash(password)
        session.add(user)


def remove(name: str) -> None:
    with new_session() as session:
        if not (user := _named(session, name)):
            raise Problem(f"There is no account {name}.")
        _delete(session, user)


def save_person(key: str, name: str, first_name: str, last_name: str, roles: Collection[str]) -> int:
    """Returns the id of their account, which then has these roles and no others."""
    with new_session() as session:
        _take_turns(session)
        wanted = _roles(session, roles)
        user = _person(session, key) or User(email=key + FROM_PROVIDER)
        is_free = _named(session, f"sso:{name}") in (None, user)
        user.username = f"sso:{name}" if is_free else f"sso:{name}:{key[:8]}"
        user.first_name, user.last_name = first_name, last_name
        session.add(user)
        user.roles = wanted
        session.flush()
        user_id = user.id
    FabAuthManager.evict_cached_user(user_id)
    return user_id


def forget_person(key: str) -> None:
    with new_session() as session:
        if (user := _person(session, key)) and user.active:  # Else they could come back with a new, active account.
            _delete(session, user)


def _take_turns(session: Session) -> None:
    session.execute(select(func.pg_advisory_xact_lock(func.hashtext("stackkit accounts"))))


def _person(session: Session, key: str) -> User | None:
    return session.scalar(select(User).filter_by(email=key + FROM_PROVIDER))


def _named(session: Session, name: str) -> User | None:
    return session.scalar(select(User).where(func.lower(User.username) == func.lower(name)))


def _roles(session: Session, names: Collection[str]) -> list[Role]:
    known = {role.name: role for role in session.scalars(select(Role)).unique()}
    if unknown := sorted(set(names) - set(known)):
        raise Problem(f"There is no role {unknown[0]}. Airflow has: {', '.join(sorted(known))}.")
    return [known[name] for name in names]


def _delete(session: Session, user: User) -> None:
    user_id = user.id
    user.roles, user.groups = [], []
    for column in (User.created_by_fk, User.changed_by_fk):  # Accounts that they made or edited stay.
        session.execute(update(User).where(column == user_id).values({column: None}))
    session.execute(delete(User).filter_by(id=user_id))
    session.commit()
    FabAuthManager.evict_cached_user(user_id)
