"""Makes a restore all or nothing, although two databases cannot share a transaction.

Both are replaced in transactions that stay open. Only when both have succeeded is the journal written, and then they
are committed. Killed before that, nothing has changed. Killed after it, the next start does the restore again.
"""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psycopg

from stackkit.settings import env_file
from stackops import databases, libpq
from stackops.backup import archive, psql, replacing, volumes
from stackops.errors import Problem
from stackops.files import replacing as replacing_file
from stackops.secrets import vault as vaults
from stackops.secrets.vault import Vault

HANDED_OUT = Path("/run/secrets/airflow/first_start")  # Says whose secrets the services were given.


@dataclass(frozen=True)
class Plan:
    backup: str  # The folder beside the vault in which it is unpacked.
    targets: dict[str, str]  # Each part that is replaced, and its server and database.
    metadata_sql: str  # Committed with them.
    # Another stack's backup brings its identity. The journal counts once the vault has that, so both happen at once.
    stack_id: str
    settings: dict[str, str] = field(default_factory=dict)  # They come with the data, and belong in .env.
    variables: list[str] = field(default_factory=list)  # So do these of the user's own, whose values may be secrets.


def path() -> Path:
    return vaults.PATH.with_name("restore.json")


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """A restore goes on in its container after `stack restore` was killed, so whatever comes next waits for it."""
    with vaults.PATH.with_name("restore.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def unfinished(vault: Vault) -> Plan | None:
    plan = Plan(**json.loads(path().read_text())) if path().exists() else None
    return plan if plan and plan.stack_id == vault.first_start["id"] else None


def write(plan: Plan) -> None:
    folder = vaults.PATH.with_name(plan.backup)
    flush(*folder.iterdir(), folder)
    with replacing_file(path(), 0o600) as file:
        file.write(json.dumps(asdict(plan)).encode())
    flush(path().parent)


def carry_out(plan: Plan, vault: Vault, before_commit: Callable[[], None] = lambda: None) -> list[str]:
    """Replace the databases and put the files back. Returns notes on what was left out."""
    backup = archive.Backup(vaults.PATH.with_name(plan.backup))
    with contextlib.ExitStack() as stack:
        sessions: dict[str, psql.Transaction] = {}
        for part, target in plan.targets.items():
            url = archive.url_of(vault, part)
            if databases.address(url) != target:
                raise Problem(f"It was restoring the {part} in {target}. Set {part.upper()}_URL back as it was.")
            try:
                if not archive.is_outside(vault, part):
                    install_extensions(vault, backup, part, databases.BUNDLED[part], databases.BUNDLED[part])
                replaced = replacing.replaced(backup.dump(part), url, backup.postgres_version(part))
                sessions[part] = stack.enter_context(replaced)
            except (Problem, psycopg.Error) as error:
                raise Problem(f"The {part} could not be restored: {error}") from None
        if plan.metadata_sql:
            if "metadata" not in sessions:
                session = psql.transaction(archive.url_of(vault, "metadata"), libpq.tools(0))
                sessions["metadata"] = stack.enter_context(session)
            sessions["metadata"].run(plan.metadata_sql)
        before_commit()
        flush(vaults.PATH.parent)
        for each in sessions.values():
            each.commit()
    notes = [f"{part}: {note}" for part, session in sessions.items() for note in dict.fromkeys(session.notes)]
    if "metadata" in plan.targets and (files := backup.folder / "files.tar.gz").exists():
        notes += volumes.put_back(files)
    path().unlink()
    flush(path().parent)  # Or a power cut could bring it back, and with it the restore.
    return notes


def install_extensions(vault: Vault, backup: archive.Backup, part: str, database: str, owner: str) -> None:
    """Most need a superuser. Nothing else is restored as one, because a dump can hold code that a task wrote."""
    if wanted := replacing.extensions(backup.dump(part), backup.postgres_version(part)):
        databases.install_extensions(vault, database, owner, wanted)


def clean_up(vault: Vault) -> None:
    """Remove what restores have left behind, except what an unfinished one needs."""
    plan = unfinished(vault)
    if not plan:
        path().unlink(missing_ok=True)
    for folder in vaults.PATH.parent.glob("restore-*"):
        if not (plan and folder.name == plan.backup):
            shutil.rmtree(folder)


def require_settings(vault: Vault) -> None:
    """For a restore that was killed in the instant between its decision and its writing to .env."""
    if not (plan := unfinished(vault)):
        return
    lines = [env_file.line(name, value) for name, value in plan.settings.items() if vault.setting(name) != value]
    lines += [
        f"{name}=(as in the backup's vault.json)" for name in plan.variables if name not in vault.all_own_variables
    ]
    if lines:
        raise Problem("\n".join(["To finish an interrupted restore, put this into .env and start again:", *lines]))


def finish(vault: Vault) -> None:
    """The caller holds the lock."""
    if plan := unfinished(vault):
        print("Finishing a restore that was interrupted.")
        databases.provision(vault)
        try:
            for note in carry_out(plan, vault):
                print(note)
        except Problem as problem:
            raise Problem(
                f"An interrupted restore could not be finished, so nothing was started. {problem}\n"
                "Put that right and start again, or restore another backup."
            ) from None
    clean_up(vault)


def finish_interrupted() -> None:
    """The first step of every start."""
    with locked():
        vault = Vault.load(vaults.PATH)
        if HANDED_OUT.exists() and json.loads(HANDED_OUT.read_text())["id"] != vault.first_start["id"]:
            raise Problem("A restore changed the secrets during this start. Start the stack again.")
        require_settings(vault)
        finish(vault)


def flush(*paths: Path) -> None:
    for each in paths:
        descriptor = os.open(each, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
