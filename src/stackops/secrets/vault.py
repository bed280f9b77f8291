"""The stack's secrets: generated once, overridden by settings, kept in the `vault` volume."""

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stackkit import settings as table
from stackkit.settings.env_file import OwnVariables
from stackops.errors import Problem
from stackops.files import replacing
from stackops.secrets.identities import new_identity

PATH = Path("/vault/vault.json")
FORMAT = 1
# These begin the names of entries, not fields, so that an earlier release can still open the vault.
FOR_TASKS, FOR_COMPOSE, READER = "tasks/", "compose/", "reader/"


def new_ssh_key() -> str:
    key = ec.generate_private_key(ec.SECP256R1())  # Some servers, such as Azure's, take no Ed25519.
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    ).decode()


def public_key(private_key: str) -> str:
    key = serialization.load_ssh_private_key(private_key.encode(), None).public_key()
    return key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()


GENERATORS: dict[str, Callable[[], str]] = {
    "fernet_key": lambda: Fernet.generate_key().decode(),
    "jwt_secret": lambda: secrets.token_hex(64),
    "api_secret_key": lambda: secrets.token_hex(64),
    "link_token": secrets.token_hex,
    "admin_password": lambda: secrets.token_hex(12),
    "cli_password": secrets.token_hex,
    "postgres_password": secrets.token_hex,
    "metadata_password": secrets.token_hex,
    "warehouse_password": secrets.token_hex,
    "scratch_password": secrets.token_hex,
    "redis_password": secrets.token_hex,
    "databricks_token": secrets.token_hex,
    "sftp_private_key": new_ssh_key,
    "sftp_reader_key": new_ssh_key,
    "sftp_server_key": new_ssh_key,
    "gateway_identity": new_identity,
    "remote_worker_identity": new_identity,
}
# Data is encrypted with these, or Postgres still expects them, until init has switched over.
REMEMBERED = ("fernet_key", "postgres_password")


@dataclass
class Vault:
    secrets: dict[str, str] = field(default_factory=dict)
    earlier: dict[str, list[str]] = field(default_factory=dict)
    first_start: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)  # As at the last start.
    format: int = FORMAT

    @classmethod
    def load(cls, path: Path = PATH) -> "Vault":
        stored = json.loads(path.read_text())
        if stored["format"] > FORMAT:
            raise Problem("The secrets were written by a newer release of this stack. Upgrade it again.")
        return cls(**stored)

    def save(self, path: Path = PATH) -> None:
        with replacing(path, 0o600) as file:
            file.write(json.dumps(asdict(self), indent=1).encode())

    def setting(self, name: str, default: str = "") -> str:
        """As text, the way it was at the last start."""
        return self.settings.get(name) or default or (table.ALL[name].default if name in table.ALL else "")

    @property
    def own_variables(self) -> OwnVariables:
        """As at the last start."""
        return OwnVariables(_under(FOR_TASKS, self.settings), _under(FOR_COMPOSE, self.settings))

    @property
    def all_own_variables(self) -> dict[str, str]:
        return self.own_variables.for_compose | self.own_variables.for_tasks

    @property
    def readers(self) -> dict[str, str]:
        """The passwords of the warehouse's read-only logins, by name."""
        return _under(READER, self.secrets)

    def history(self, name: str) -> list[str]:
        """The current value, then the earlier ones, newest first."""
        return [self.secrets[name], *self.earlier.get(name, [])]

    def set(self, name: str, value: str) -> None:
        if name in REMEMBERED and name in self.secrets:
            self.earlier[name] = [old for old in self.history(name) if old != value]
        self.secrets[name] = value

    def apply(self, settings: Mapping[str, str], own: OwnVariables | None = None) -> None:
        """Generate what is missing. A secret that is set, by its name in capitals, wins."""
        if mistakes := table.mistakes(settings):
            raise Problem(" ".join(f"{what} {fix}" for what, fix in mistakes))
        self.settings = {name: value for name, value in settings.items() if name in table.ALL}
        if own:
            self.settings |= {FOR_TASKS + name: value for name, value in own.for_tasks.items()}
            self.settings |= {FOR_COMPOSE + name: value for name, value in own.for_compose.items()}
        for name, generate in GENERATORS.items():
            if override := self.setting(name.upper()):
                self.set(name, _checked(name, override))
            elif name not in self.secrets:
                self.set(name, generate())

    def rotate(self) -> list[str]:
        """Replace the generated secrets. Returns the names of those that had to stay."""
        kept = [name for name in GENERATORS if self.setting(name.upper())]
        if self.setting("SFTP_HOST") and "sftp_private_key" not in kept:
            kept.append("sftp_private_key")  # The partner holds its public half.
        for name, generate in GENERATORS.items():
            if name not in kept:
                self.set(name, generate())
        return kept


def _under(prefix: str, entries: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix(prefix): value for name, value in entries.items() if name.startswith(prefix)}


def _checked(name: str, value: str) -> str:
    if GENERATORS[name] is new_ssh_key:
        value = value.replace("\\n", "\n").strip() + "\n"
        try:
            public_key(value)
        except (ValueError, TypeError):
            raise Problem(
                f"{name.upper()} must be a private key in OpenSSH's format, without a passphrase. "
                "Write its line breaks as \\n."
            ) from None
    elif "\n" in value or value != value.strip():
        raise Problem(f"{name.upper()} must be one line, with no space at either end.")
    elif name == "fernet_key":
        try:
            Fernet(value)
        except ValueError:
            raise Problem("FERNET_KEY must be 32 bytes in URL-safe base64, as Airflow makes them.") from None
    return value
