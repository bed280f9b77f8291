"""Declaring that a change to a DAG's code alters none of its results."""

from typing import Any

from stackops.pipelines.code import last_change
from stackops.pipelines.selection import Refused
from stackops.pipelines.view import NOT_YET_JUDGED, View


def declare(view: View, dag_id: str, who: str, *, every_change: bool, dry_run: bool) -> dict[str, Any]:
    """How many periods that concerns and which files, and the same of the changes that it leaves."""
    if dag_id in view.changes.postponed:
        raise Refused(f"{NOT_YET_JUDGED} Try again in a minute.")
    if view.entry(dag_id).import_error or not view.entry(dag_id).outline.code:
        raise Refused(f"The code of {dag_id} is not known, as its file could not be read: see `stack check`.")
    found = [state for _, _, state in view.outdated(dag_id)]
    found.sort(key=lambda state: state.ended_at.timestamp() if state.ended_at else 0, reverse=True)
    # A run that is under way may end as outdated, too.
    active = [run.code for place in view.under_way(dag_id) if (run := view.run(*place))]
    ran, current = [*active, *(state.code for state in found)], view.code.current(dag_id)
    versions = {each for code in ran for each in code} - current if every_change else last_change(ran, current)
    current = current.union(*(view.code.alike(dag_id, version) for version in versions))
    left = [state for state in found if not current.issuperset(state.code)]
    remaining = tuple(sorted({each for state in left for each in state.code} - current))
    result = {
        "declared": bool(versions),
        "files": _files(view, dag_id, tuple(sorted(versions))),
        "periods": len(found) - len(left),
        "files_left": _files(view, dag_id, remaining),
        "periods_left": len(left),
    }
    if not dry_run:
        view.code.declare_harmless(dag_id, versions, who)
    return result


def _files(view: View, dag_id: str, versions: tuple[str, ...]) -> tuple[str, ...]:
    difference = view.code.difference(dag_id, versions)
    return difference.files if difference else ()
