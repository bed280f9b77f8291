"""Putting a backup back: the safety backup, the keys, and the journal's plan."""

import copy
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import IO, Any

import psycopg

from stackkit import settings
from stackkit.settings import env_file
from stackops import databases
from stackops.airflow_compat.versions import knows_migration
from stackops.backup import archive, journal, out_of_step
from stackops.backup.archive import Backup
from stackops.backup.ownership import Contents
from stackops.backup.replacing import DEFAULT_VERSION
from stackops.errors import Problem
from stackops.secrets import vault as vaults
from stackops.secrets.vault import Vault

# These say how to read the data, so they come along to a new machine. The others only get named.
SETTINGS_OF_THE_DATA = ("STACK_TIMEZONE", "SAMPLE_DATA", "ADMIN_USERNAME")
ENV_FILE = Path("/deployment.env")  # `stack restore` mounts .env here, if there is something to add to it.


def describe(backup: Backup) -> dict[str, Any]:
    """What the command line shows and decides by. Refuses a backup that this release cannot start on."""
    if (revision := backup.manifest["revision"]) and not knows_migration(revision):
        raise Problem("This backup is from a newer release. Upgrade the stack first.")
    saved = backup.vault
    own = vaults.PATH.exists() and Vault.load(vaults.PATH).first_start["id"] == saved.first_start["id"]
    defaults = {name: setting.default for name, setting in settings.ALL.items()}
    chosen = {name: value for name, value in saved.settings.items() if value not in ("", defaults.get(name, value))}
    # Like the connections in the database, those in .env and what they need come along.
    variables = {name: "(in the backup)" for name, value in saved.all_own_variables.items() if value and not own}
    return {
        "created": backup.manifest["created"],
        "parts": backup.parts,
        "own": own,
        "has_vault": vaults.PATH.exists(),
        "needs_newer_tools": max(map(backup.postgres_version, backup.parts)) > DEFAULT_VERSION,
        "settings": {name: chosen[name] if name in SETTINGS_OF_THE_DATA else None for name in chosen if not own}
        | variables,
    }


def restore_keys(backup: Backup) -> None:
    with journal.locked():
        saved = backup.vault
        (merged(saved, Vault.load(vaults.PATH)) if vaults.PATH.exists() else saved).save(vaults.PATH)


def restore(
    source: IO[bytes], parts: Sequence[str], *, safety_backup: bool = True, take_over: Sequence[str] = ()
) -> None:
    """Replace these databases of the stack as it is configured now: all of them, or none.

    `take_over` names the backup's settings and own variables that are then added to .env.
    """
    with journal.locked():
        current = Vault.load(vaults.PATH)
        journal.require_settings(current)
        _finish_earlier(current, parts)
        earlier = journal.unfinished(current)
        try:
            backup = archive.unpack(source, Path(mkdtemp(prefix="restore-", dir=vaults.PATH.parent)))
            databases.provision(current)
            # The warehouse holds nothing encrypted, and is no reason to take another stack's identity.
            wanted = merged(backup.vault, current) if "metadata" in parts else current
            plan = _plan(backup, current, wanted, parts, take_over)
            variables = {name: backup.vault.all_own_variables[name] for name in plan.variables}
            if plan.settings or variables:
                wanted.settings |= plan.settings
                ENV_FILE.open("r+").close()  # If it cannot be written, that shows while nothing has changed.
            if safety_backup:
                _keep_present_state(current, parts)

            def decide() -> None:
                with_keys_of(current, wanted).save(vaults.PATH)  # Changes nothing that is in use.
                journal.write(plan)
                wanted.save(vaults.PATH)
                if plan.settings or variables:
                    _add_to_env(plan.settings | variables, private=bool(variables))

            for note in journal.carry_out(plan, current, decide):
                print(note)
            if out_of_step.HISTORY_LOST in plan.metadata_sql:
                print(out_of_step.WHAT_NOW)
        except (Problem, psycopg.Error, OSError) as problem:
            if journal.unfinished(Vault.load(vaults.PATH)) not in (None, earlier):
                raise Problem(f"{problem}\nThe next start finishes this restore: scripts/stack up") from None
            raise Problem(f"{problem}\nNothing was changed.") from None
        finally:
            journal.clean_up(Vault.load(vaults.PATH))


def merged(restored: Vault, current: Vault) -> Vault:
    """The backup's secrets, unless it is this stack's own: then secrets that were rotated since stay rotated."""
    same_stack = restored.first_start["id"] == current.first_start["id"]
    result = with_keys_of(current, restored) if same_stack else with_keys_of(restored, current)
    result.secrets = current.secrets | result.secrets  # An older release had fewer.
    # With the zone in which the backup's runs were made, the next start notices if .env has another.
    result.settings = current.settings | {"STACK_TIMEZONE": result.setting("STACK_TIMEZONE")}
    return result


def with_keys_of(vault: Vault, other: Vault) -> Vault:
    """The vault, also remembering the keys and passwords with which the other one opens data."""
    result = copy.deepcopy(vault)
    for name in vaults.REMEMBERED:
        result.earlier[name] = list(dict.fromkeys(vault.history(name) + other.history(name)))[1:]
    return result


def _add_to_env(values: dict[str, str], *, private: bool) -> None:
    journal.flush(vaults.PATH.parent)  # The decision must outlast a power cut if this does.
    if private:
        ENV_FILE.chmod(ENV_FILE.stat().st_mode & 0o770)
    lines = "".join(f"{env_file.line(name, value)}\n" for name, value in values.items())
    with ENV_FILE.open("a", encoding="utf-8") as file:
        file.write(f"\n# As in the backup that was restored.\n{lines}")
    journal.flush(ENV_FILE)
    print(f"Added to .env, as the backup has them: {', '.join(values)}")


def _finish_earlier(vault: Vault, parts: Sequence[str]) -> None:
    try:
        journal.finish(vault)
    except Problem:
        earlier = journal.unfinished(vault)
        if earlier and not set(earlier.targets) <= set(parts):
            raise


def _plan(
    backup: Backup, current: Vault, wanted: Vault, parts: Sequence[str], take_over: Sequence[str]
) -> journal.Plan:
    if missing := [part for part in parts if part not in backup.parts]:
        raise Problem(f"This backup does not hold the {missing[0]}.")
    addresses = {part: databases.address(archive.url_of(current, part)) for part in archive.PARTS}
    targets = {part: address for part, address in addresses.items() if part in parts}
    record = ""
    if addresses["metadata"] == addresses["warehouse"]:
        if len(targets) == 1:
            raise Problem("The metadata and the warehouse are one database. Restore it with --metadata --warehouse.")
        del targets["warehouse"]
    elif "metadata" not in targets:
        record = out_of_step.after_warehouse(backup.taken_at, archive.url_of(current, "metadata"))
    elif backup.manifest["revision"] and len(targets) == 1:
        same_stack = wanted.first_start["id"] == current.first_start["id"]
        record = out_of_step.after_metadata(backup.taken_at, archive.url_of(current, "metadata"), same_stack)
    elif backup.manifest["revision"]:
        record = out_of_step.after_both(backup.taken_at)
    taken = {name: backup.vault.setting(name) for name in take_over if name in SETTINGS_OF_THE_DATA}
    variables = [name for name in take_over if name in backup.vault.all_own_variables]
    return journal.Plan(backup.folder.name, targets, record, wanted.first_start["id"], taken, variables)


def _keep_present_state(vault: Vault, parts: Sequence[str]) -> None:
    def holds_anything(part: str) -> bool:
        with databases.connect(archive.url_of(vault, part), what=f"the {part} database") as connection:
            return bool(Contents.read(connection).ours)

    if any(map(holds_anything, parts)):
        try:
            print(f"What was there is kept in the backup {archive.save(vault, 'before-restore', parts).name}.")
        except (Problem, OSError) as error:
            raise Problem(
                f"What is there now could not be saved first. {error}\n"
                "If it is broken and you can do without it, add --no-safety-backup."
            ) from None
