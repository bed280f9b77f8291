"""Where a local file belongs, going by its name."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime

from stackkit.intake.location import Location


class NoPlace(Exception):
    pass


@dataclass(frozen=True)
class Target:
    path: str
    conn_id: str
    root: str
    location: Location | None = None  # None if no source looks for it there.
    key: date | datetime | None = None


def target_of(name: str, locations: Iterable[Location], source: str = "", folder: str = "") -> Target:
    """With a `folder` in which no source looks for this name, the file goes there on the default SFTP server."""
    declared = list(dict.fromkeys(locations))
    candidates = [each for each in declared if source in ("", each.name)]
    folder = posixpath.normpath(f"/{folder}").strip("/")
    found = {}
    for location in candidates:
        if key := location.key_of_name(posixpath.join(folder, name)):
            path = posixpath.join(posixpath.dirname(location.expected_at(key).path), name)
            found[location.name] = Target(path, location.conn_id, location.root, location, key)
    if len(found) > 1:
        raise NoPlace(f"{name} fits the sources {' and '.join(sorted(found))}. Choose one with --source.")
    if found:
        return found.popitem()[1]
    if folder and not source:
        return Target(f"/{folder}/{name}", "sftp_default", "/")
    if source and not candidates:
        problem = f"No source is called {source!r}."
    else:
        problem = f"{name} fits no source. Rename it, or give --folder if its folder holds part of the date."
    listed = "".join(f"\n  {each.name}: {each.path}" for each in candidates or declared)
    raise NoPlace(f"{problem}{listed or ' No DAG that has been parsed waits for a Source.'}")
