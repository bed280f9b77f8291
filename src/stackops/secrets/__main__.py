"""The `secrets` service: fills the vault, and writes each service's share. `rotate` replaces the secrets.

With `provisional`, for `stack run`, it does so only if the stack has never started, and that is not its first start.
"""

import os
import sys
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from stackkit import settings
from stackkit.version import VERSION
from stackops import errors
from stackops.files import replacing
from stackops.secrets import endpoints, own_variables, vault
from stackops.secrets.shares import shares

SHARES = Path("/shares")
OWN_USER = ("postgres", "redis")  # These two read their files as a user outside group 0.
SECRETS_LOST = """The database exists, but the `vault` volume with its keys is empty. Nothing was changed.
New keys could not open the database or decrypt its connections. Do one of these:
  keep the database, and take the keys from a backup:  scripts/stack restore FILE --keys-only
  go back to a backup altogether:                      scripts/stack restore FILE
  give up the data and start afresh:                   docker compose down -v"""


def main() -> None:
    if vault.PATH.exists():
        stored = vault.Vault.load()
    elif any(Path("/postgres-data").iterdir()):
        raise errors.Problem(SECRETS_LOST)
    else:
        stored = vault.Vault()
    if (wanted := os.environ.get("STACK_VERSION", VERSION)) != VERSION:
        raise errors.Problem(f"The image holds release {VERSION}, and the files are of {wanted}. Run: scripts/stack up")
    provisional = sys.argv[1:] == ["provisional"]
    stack_id = stored.first_start.get("id") or os.urandom(3).hex()
    if stored.first_start.get("provisional"):
        stored.first_start = {}
    elif stored.first_start and provisional:
        return
    zone_before = stored.setting("STACK_TIMEZONE")
    stored.apply(os.environ, own_variables.read())
    if stored.first_start and zone_before != stored.setting("STACK_TIMEZONE"):  # Earlier runs keep their days.
        stored.first_start.setdefault("former_timezones", []).append([zone_before, time.time()])
    if sys.argv[1:] == ["rotate"]:
        for name in stored.rotate():
            print(f"{name.upper()} stays as it is: change it in .env.")
    today = datetime.now(ZoneInfo(settings.get("STACK_TIMEZONE"))).date().isoformat()
    samples = settings.get("SAMPLE_DATA") and not (stored.setting("SFTP_HOST") or stored.setting("WAREHOUSE_URL"))
    first_start = {"day": today, "samples": samples, "at": time.time(), "id": stack_id}
    stored.first_start = stored.first_start or first_start | ({"provisional": True} if provisional else {})
    endpoints.connections(stored)  # Refuses bad settings before anything is written.
    files = shares(stored)
    stored.save()
    for mark in Path("/run/health").glob("*"):  # So that a service which was switched off is forgotten.
        mark.unlink(missing_ok=True)
    changed = [volume for volume, contents in files.items() if _write(volume, contents)]
    print(f"Secrets changed for: {' '.join(changed)}" if changed else "Secrets are in place.")


def _write(volume: str, contents: dict[str, str]) -> bool:
    """Returns whether a file that a running service may have read was replaced."""
    replaced = False
    for name, text in contents.items():
        path = SHARES / volume / name
        if path.exists() and path.read_text() == text:
            continue
        replaced |= path.exists()
        with replacing(path, 0o644 if volume in OWN_USER else 0o640) as file:
            file.write(text.encode())
    return replaced


errors.run(main)
