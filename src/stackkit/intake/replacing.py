"""The one rule for whether a version may replace the accepted one. The load applies it, and the keeper asks it."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import NamedTuple

from psycopg import Connection

from stackkit.intake import ledger, versions
from stackkit.intake.content import lines, same_bytes
from stackkit.intake.delivery import plain_name
from stackkit.intake.location import ExpectedFile
from stackkit.intake.reading import RefusedFile
from stackkit.intake.versions import Version


class Objection(NamedTuple):
    outcome: str  # As in the ledger.
    detail: str


def accepted_version(db: Connection, expected: ExpectedFile) -> Version | None:
    entry = ledger.last(db, expected, ledger.ACCEPTED)
    return next((each for each in versions.of(db, expected) if entry and each.id == entry.version_id), None)


def objection(db: Connection, expected: ExpectedFile, version: Version) -> Objection | None:
    if version.chosen_at:
        return None
    if version.problem:
        return Objection("bad_checksum" if version.mismatch else "refused", version.problem)
    accepted = accepted_version(db, expected)
    if not accepted or accepted.sha256 == version.sha256:
        return None
    if not (sign := _sign_of_a_cut(db, expected, version, accepted)):
        return None
    command = f"stack accept {shlex.quote(expected.source)} {expected.period}"
    return Objection(
        "broken_resend",
        f"{sign}, so the rows of {expected.period} were left as they are. Have it sent again. If the shorter version "
        f"is right, run `{command}`. To stay with the rows as they are, add `--version {accepted.id}`.",
    )


def looks_cut_short(new: Path, old: Path) -> str | None:
    """How it does. Only its last line is compared: a title may hold the time, and earlier rows may be corrected."""
    count, last = 0, b""
    old_count, old_last, in_its_place = 0, b"", b""
    try:
        for last in lines(new):  # noqa: B007
            count += 1
        for old_count, old_last in enumerate(lines(old), start=1):
            if old_count == count:
                in_its_place = old_last
    except RefusedFile as error:
        return f"cannot be compared with the file that was loaded ({error.problem})"
    stops_early = count < old_count or last.rstrip(b"\n") != old_last.rstrip(b"\n")
    if stops_early and count <= old_count and in_its_place.startswith(last):
        return "is now only the beginning of the file that was loaded"
    if count < old_count and old_last.endswith(b"\n") and not last.endswith(b"\n"):
        return "has fewer lines than the file that was loaded, and stops within one"
    if 2 * count < old_count:
        return f"has {count:,} lines, where the file that was loaded has {old_count:,}"
    return None


def _sign_of_a_cut(db: Connection, expected: ExpectedFile, version: Version, accepted: Version) -> str | None:
    pairs = [(0, 0)]
    if expected.several == "all":
        places = {plain_name(file): part for part, file in enumerate(version.files)}
        names = [plain_name(file) for file in accepted.files]
        pairs = [(places[name], part) for part, name in enumerate(names) if name in places]
        if len(places) < len(names):
            return f"{expected.path} now matches {len(places)} files, where {len(names)} were loaded"
    if version.vouched or not version.kept:
        return None
    if not accepted.kept or accepted.as_rows:
        shorter = version.size < accepted.size
        return f"{version.name} is smaller than what was loaded, of which no copy is left" if shorter else None
    with versions.copies(db, version) as new, versions.copies(db, accepted) as old:
        for new_part, old_part in pairs:
            if how := looks_cut_short(new[new_part], old[old_part]):
                return f"{version.files[new_part].path} {how}"
    return None


def same_content(db: Connection, one: Version, other: Version) -> bool:
    if one.sha256 == other.sha256:
        return True
    if not all(each.kept and not each.as_rows for each in (one, other)):
        return False
    with versions.copies(db, one) as these, versions.copies(db, other) as those:
        return len(these) == len(those) and all(map(same_bytes, these, those))
