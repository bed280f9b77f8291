"""Timetables as the scheduler has them. Those of `airflow.sdk` only describe a schedule, and cannot be asked."""

from typing import Any

from airflow.serialization.encoders import coerce_to_core_timetable


def core_timetable(timetable: Any) -> Any:
    return coerce_to_core_timetable(timetable)


def timezone_of(timetable: Any) -> str | int | None:
    """A name or an offset in seconds. A subclass of a cron timetable may leave its zone out of `serialize()`."""
    zone = getattr(timetable, "_timezone", None) or timetable.serialize().get("timezone")
    if zone is None or isinstance(zone, str | int):
        return zone
    fixed = zone.utcoffset(None)
    return str(zone) if fixed is None else int(fixed.total_seconds()) or "UTC"
