"""How far each slow chore has got, across restarts."""

from datetime import datetime

from sqlalchemy import text
from sqlalchemy.orm import Session

GET = text("SELECT up_to FROM stackkit.progress WHERE name = :name")
GET_MANY = text("SELECT name, up_to FROM stackkit.progress WHERE name = ANY(:names)")
SET = text("INSERT INTO stackkit.progress VALUES (:name, :up_to) ON CONFLICT (name) DO UPDATE SET up_to = :up_to")


def reached(session: Session, name: str) -> datetime | None:
    return session.scalar(GET, {"name": name})


def reach(session: Session, name: str, up_to: datetime) -> None:
    session.execute(SET, {"name": name, "up_to": up_to})


def of(session: Session, *names: str) -> dict[str, datetime]:
    return {row.name: row.up_to for row in session.execute(GET_MANY, {"names": list(names)})}
