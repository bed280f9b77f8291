"""The `backup` service, and the container's half of `scripts/stack backup` and `restore`."""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from stackops import databases, errors
from stackops.backup import archive, nightly, out_of_step, remote, restore
from stackops.secrets import vault as vaults
from stackops.secrets.vault import Vault


def copy(name: str) -> None:
    """Copy the backup on standard input to BACKUP_REMOTE, once it is known to be whole."""
    with TemporaryDirectory() as folder, TemporaryDirectory() as unpacked, Path(folder, name).open("w+b") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
        file.seek(0)
        stack_id = archive.unpack(file, Path(unpacked)).vault.first_start["id"]
        (copies := remote.configured()).put(Path(folder, name), stack_id, "manual")
    print(f"Copied to {copies.address}, encrypted.")
    if remote.nobody_knows_the_passphrase():
        print(nightly.UNKNOWN_PASSPHRASE)


def read_remote(action: str) -> None:
    """The request comes on standard input, where no other user can see its secrets."""
    request = json.load(sys.stdin)
    copies = remote.Remote(request["address"], request["passphrase"] or remote.known_passphrase())
    if action == "fetch":
        print(copies.fetch(request["name"]).name)
        if request["passphrase"]:
            remote.adopt_passphrase(request["passphrase"])
    else:
        print("\n".join(f"{each.made:%Y-%m-%d %H:%M %Z}  {each.name}" for each in copies.copies()))


def read_backup(action: str) -> None:
    with TemporaryDirectory() as folder:
        backup = archive.unpack(sys.stdin.buffer, Path(folder))
        if action == "describe":
            print(json.dumps(restore.describe(backup)))
        elif action == "restore-keys" or not vaults.PATH.exists():
            restore.restore_keys(backup)


def main() -> None:
    match sys.argv[1:]:
        case ["nightly"]:
            nightly.serve()
        case ["write"]:
            archive.write(Vault.load(), sys.stdout.buffer)
        case ["copy", name]:
            copy(name)
        case ["passphrase"]:
            print(remote.show_passphrase())
            nightly.remind_of_the_passphrase()
        case ["fetch" | "list" as action]:
            read_remote(action)
        case ["describe" | "restore-keys" | "restore-lost-keys" as action]:
            read_backup(action)
        case ["restore", parts, *options]:
            safety_backup = "--no-safety-backup" not in options
            take_over = [name for name in options if not name.startswith("--")]
            restore.restore(sys.stdin.buffer, parts.split(","), safety_backup=safety_backup, take_over=take_over)
        case ["trust-history"]:
            databases.provision(vault := Vault.load())  # After --no-start, the roles have yet to get their passwords.
            print(out_of_step.trust_history(archive.url_of(vault, "metadata")))
        case unknown:
            raise errors.Problem(f"stackops.backup has no command {' '.join(unknown)!r}.")


errors.run(main)
