"""Each service's share of the secrets, as the files that it reads."""

import json
from collections.abc import Mapping
from typing import Any

from psycopg.conninfo import conninfo_to_dict

from stackops import task_logs
from stackops.secrets import endpoints, own_variables
from stackops.secrets.identities import tunnel_files
from stackops.secrets.vault import Vault, public_key

Sections = dict[str, dict[str, str]]


def shares(vault: Vault) -> dict[str, dict[str, str]]:
    """File names and contents, by the volume that they go into."""
    secrets = vault.secrets
    metadata, redis = endpoints.metadata_url(vault), endpoints.redis_url(vault)
    everyone: Sections = {
        "api": {"secret_key": secrets["api_secret_key"], "base_url": endpoints.airflow_url(vault)},
        "stackkit": {"link_token": secrets["link_token"]},
    }
    queue: Sections = {"celery": {"broker_url": redis, "result_backend": redis}}
    database: Sections = {
        "database": {"sql_alchemy_conn": metadata.replace("postgresql:", "postgresql+psycopg2:", 1)},
        "core": {"fernet_key": ",".join(vault.history("fernet_key"))},
    }
    if "?" in metadata:  # Airflow's own choice, asyncpg, knows none of libpq's options, such as sslmode.
        database["database"]["sql_alchemy_conn_async"] = metadata.replace("postgresql:", "postgresql+psycopg:", 1)
    signing: Sections = {"api_auth": {"jwt_secret": secrets["jwt_secret"]}}
    first_start = {"first_start": json.dumps(vault.first_start)}
    probe = {"pg_service.conf": _ini({"metadata": conninfo_to_dict(metadata)})}
    flower_login = f"{vault.setting('ADMIN_USERNAME')}:{secrets['admin_password']}"
    files = {
        "control": {
            "airflow.cfg": _airflow_cfg(everyone | queue | database | signing),
            "flower_config.py": f"basic_auth = [{flower_login!r}]\n",
            **probe,
            **first_start,
        },
        "runtime": {"airflow.cfg": _airflow_cfg(everyone | database), **probe, **first_start},
        "worker": {"airflow.cfg": _airflow_cfg(everyone | queue), **first_start},
        "postgres": {"password": secrets["postgres_password"]},
        "redis": {
            "password": secrets["redis_password"],
            "redis.conf": _redis_conf(secrets["redis_password"]),
        },
        "sftp": {
            "host_key": secrets["sftp_server_key"],
            "partner.pub": public_key(secrets["sftp_private_key"]) + "\n",
            # For the generator, which may know that these are set but not what they hold.
            "external": "".join(f"{name}\n" for name in ("SFTP_HOST", "WAREHOUSE_URL") if vault.setting(name)),
            "reader.pub": public_key(secrets["sftp_reader_key"]) + "\n",
            **first_start,
        },
        "databricks": {"token": "" if vault.setting("DATABRICKS_HOST") else secrets["databricks_token"]},
        "gateway": tunnel_files(secrets["gateway_identity"], secrets["remote_worker_identity"]),
    }
    files["control"]["airflow.cfg"] += _airflow_cfg(task_logs.configuration(vault.setting("LOGS_REMOTE")))
    for volume in ("control", "runtime", "worker"):
        files[volume] |= own_variables.share(vault)
    return files


def _ini(sections: Mapping[str, Mapping[str, Any]]) -> str:
    return "".join(
        f"[{section}]\n" + "".join(f"{key}={value}\n" for key, value in options.items())
        for section, options in sections.items()
    )


def _airflow_cfg(sections: Sections) -> str:
    return _ini(sections).replace("%", "%%")


def _redis_conf(password: str) -> str:
    escaped = "".join(f"\\x{byte:02x}" for byte in password.encode())
    return f'requirepass "{escaped}"\ndir /data\nappendonly yes\nsave ""\n'
