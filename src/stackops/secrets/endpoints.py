"""Where the databases, Redis and the outside systems are: the bundled ones, or those in the settings."""

import json
from typing import Any
from urllib.parse import quote, urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from stackops.errors import Problem
from stackops.secrets.vault import Vault, public_key

# Each bundled database belongs to a role of the same name. The value names its password.
DATABASES = {
    "airflow": "metadata_password",
    "warehouse": "warehouse_password",
    "warehouse_test": "scratch_password",
}
STANDIN_WORKSPACE = {
    "node_type": "local",
    "runtime": "17.3.x-scala2.13",
    "volume": "/Volumes/main/default/airflow",
    "existing_cluster_id": "local-shared",
}


def airflow_url(vault: Vault) -> str:
    return vault.setting("AIRFLOW_URL", f"http://localhost:{vault.setting('AIRFLOW_PORT')}").rstrip("/")


def bundled_url(role: str, password: str, database: str = "") -> str:
    return f"postgresql://{role}:{quote(password, safe='')}@postgres:5432/{database or role}"


def metadata_url(vault: Vault) -> str:
    return _external(vault, "METADATA_URL") or bundled_url("airflow", vault.secrets["metadata_password"])


def warehouse_url(vault: Vault) -> str:
    return _external(vault, "WAREHOUSE_URL") or bundled_url("warehouse", vault.secrets["warehouse_password"])


def scratch_url(vault: Vault) -> str:
    return bundled_url("warehouse_test", vault.secrets["scratch_password"])


def redis_url(vault: Vault) -> str:
    url = vault.setting("REDIS_URL", f"redis://:{quote(vault.secrets['redis_password'], safe='')}@redis:6379/0")
    if not url.startswith(("redis://", "rediss://")):
        raise Problem("REDIS_URL must look like redis://:password@host:6379/0, or begin with rediss://.")
    if url.startswith("rediss://") and "ssl_cert_reqs=" not in url:  # Celery would verify nothing, or not start.
        url += ("&" if "?" in url else "?") + "ssl_cert_reqs=required"
    return url


def connections(vault: Vault) -> dict[str, dict[str, Any]]:
    """Airflow's connections by id. `<id>_test` is what a test twin gets in place of `<id>`."""
    return {
        "warehouse": _postgres(warehouse_url(vault)),
        "warehouse_test": _postgres(scratch_url(vault)),
        **_sftp(vault),
        **_databricks(vault),
    }


def _external(vault: Vault, name: str) -> str:
    url = vault.setting(name)
    try:
        if url and not (url.startswith("postgresql://") and conninfo_to_dict(url).get("dbname")):
            raise psycopg.ProgrammingError
    except psycopg.ProgrammingError:  # Its own message would repeat the password.
        raise Problem(f"{name} must look like postgresql://user:password@host:5432/database.") from None
    return url


def _postgres(url: str) -> dict[str, Any]:
    parts = conninfo_to_dict(url)
    return {
        "conn_type": "postgres",
        "host": parts.pop("host", None),
        "port": int(parts.pop("port", None) or 5432),
        "login": parts.pop("user", None),
        "password": parts.pop("password", None),
        "schema": parts.pop("dbname"),
        "extra": parts,
    }


def _sftp(vault: Vault) -> dict[str, dict[str, Any]]:
    def login(host: str, user: str, key: str, host_key: str) -> dict[str, Any]:
        extra = {"private_key": vault.secrets[key], "host_key": host_key, "no_host_key_check": False}
        return {"conn_type": "sftp", "host": host, "port": 22, "login": user, "extra": extra}

    if not (host := vault.setting("SFTP_HOST")):
        pinned = public_key(vault.secrets["sftp_server_key"])
        return {
            "sftp_default": login("sftp", "partner", "sftp_private_key", pinned),
            "sftp_default_test": login("sftp", "reader", "sftp_reader_key", pinned),
        }
    if not (vault.setting("SFTP_USER") and vault.setting("SFTP_HOST_KEY")):
        raise Problem("With SFTP_HOST, also set SFTP_USER and SFTP_HOST_KEY (the server's public key).")
    if not vault.setting("SFTP_PORT").isdecimal():
        raise Problem("SFTP_PORT must be a number.")
    # A line for each key, since the provider's own hooks read only the first two words.
    host_keys = "\n".join(key.strip() for key in vault.setting("SFTP_HOST_KEY").split(","))
    external = login(host, vault.setting("SFTP_USER"), "sftp_private_key", host_keys)
    external["port"] = int(vault.setting("SFTP_PORT"))
    if password := vault.setting("SFTP_PASSWORD"):
        external["password"] = password  # Beside the key: a server may ask for either, or for both.
    return {"sftp_default": external}


def _databricks(vault: Vault) -> dict[str, dict[str, Any]]:
    connection: dict[str, Any] = {"conn_type": "databricks", "password": vault.secrets["databricks_token"]}
    try:
        extra = dict(json.loads(vault.setting("DATABRICKS_EXTRAS") or "{}"))
    except (ValueError, TypeError):
        raise Problem('DATABRICKS_EXTRAS must be a JSON object, such as {"serverless": true}.') from None
    if host := vault.setting("DATABRICKS_HOST"):
        client_id, client_secret = vault.setting("DATABRICKS_CLIENT_ID"), vault.setting("DATABRICKS_CLIENT_SECRET")
        if client_id and client_secret:
            connection |= {"login": client_id, "password": client_secret}
            extra["service_principal_oauth"] = True
        elif client_id or not vault.setting("DATABRICKS_TOKEN"):
            raise Problem(
                "With DATABRICKS_HOST, also set DATABRICKS_TOKEN, or DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET."
            )
        connection["host"] = urlsplit(host).netloc or host
    else:
        connection |= {"host": "databricks", "port": 8000, "schema": "http"}
        extra = STANDIN_WORKSPACE | {"standin_url": f"{airflow_url(vault)}/stackkit/databricks"} | extra
    test_volume = {"volume": extra["volume"].rstrip("/") + "_test"} if "volume" in extra else {}
    return {
        "databricks_default": connection | {"extra": extra},
        "databricks_default_test": connection | {"extra": extra | test_volume},
    }
