"""A deployment's own variables, on their way from .env to the services' shares."""

import json
from pathlib import Path

from stackkit.settings import env_file
from stackkit.settings.env_file import OwnVariables
from stackops.errors import Problem
from stackops.secrets.vault import Vault
from stackops.variables import FILE

# Compose can neither pass on names that it was not told, nor mount a file that may be absent. So we get its folder.
DEPLOYMENT = Path("/deployment")
ELSEWHERE = Path("/run/env-file")  # The setting ENV_FILE, or else /dev/null.


def read(root: Path = DEPLOYMENT, elsewhere: Path = ELSEWHERE) -> OwnVariables:
    path = root / ".env" if elsewhere.is_char_device() else elsewhere
    try:
        if path.is_symlink() and not path.exists():
            raise Problem(".env is a link, which a container cannot follow. Set ENV_FILE to the full path of its file.")
        return env_file.own_variables(env_file.read(path), root)
    except (OSError, UnicodeDecodeError) as error:
        why = f"{Path(error.filename).name}: {error.strerror}" if isinstance(error, OSError) else "it is not UTF-8"
        raise Problem(f"A container cannot read .env ({why}). Correct that, or name a copy in ENV_FILE.") from None


def share(vault: Vault) -> dict[str, str]:
    return {FILE: json.dumps(vault.own_variables.for_tasks, sort_keys=True)}


def remote_share(vault: Vault) -> dict[str, str]:
    """A remote worker asks the API server for connections and Variables. Its own copy would go out of date."""
    variables = vault.own_variables.for_tasks
    return {
        FILE: json.dumps({name: variables[name] for name in variables if not name.startswith(env_file.FOR_AIRFLOW)})
    }
