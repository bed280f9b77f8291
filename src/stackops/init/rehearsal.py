"""The `rehearsal` service: tries what the next start would do with the settings and migrations, and keeps nothing."""

import os
from copy import deepcopy

import psycopg
import redis
from psycopg import sql

from stackops import databases, errors, migrations
from stackops.declared import applying
from stackops.init.permissions import check_readable
from stackops.secrets import endpoints, own_variables
from stackops.secrets.shares import shares
from stackops.secrets.vault import PATH, Vault


def main() -> None:
    if not PATH.exists():  # The start says what to do about that.
        return
    present = Vault.load()
    check_readable(int(os.environ["AIRFLOW_UID"]))
    wanted = deepcopy(present)
    wanted.apply(os.environ, own_variables.read())
    endpoints.connections(wanted)
    shares(wanted)
    declared = applying.declared(wanted)
    # Only a new address: an outage of S3 is no reason to refuse a change.
    if wanted.setting("LOGS_REMOTE") not in ("", present.setting("LOGS_REMOTE")):
        from stackops.task_logs.bucket import Bucket

        Bucket(wanted.setting("LOGS_REMOTE")).try_out()
    if wanted.setting("REDIS_URL"):
        _try_redis(endpoints.redis_url(wanted))
    for database, setting, roots in (
        ("airflow", "METADATA_URL", migrations.METADATA_MIGRATIONS),
        ("warehouse_test", "", migrations.WAREHOUSE_MIGRATIONS),
        ("warehouse", "WAREHOUSE_URL", migrations.WAREHOUSE_MIGRATIONS),
    ):
        if wanted.setting(setting):
            _try_outside(wanted, setting, roots)
        else:
            _try_bundled(present, database, roots)
    if declared:
        with _open_metadata(present, wanted) as connection:
            applying.rehearse(connection, declared, wanted.history("fernet_key"))


def _open_metadata(present: Vault, wanted: Vault) -> psycopg.Connection:
    if outside := wanted.setting("METADATA_URL"):
        return databases.connect(outside, what="the database in METADATA_URL")
    return databases.as_superuser(present, "airflow")


def _try_bundled(vault: Vault, database: str, roots: migrations.Roots) -> None:
    # As the superuser, whose earlier passwords are known: the role's own may be about to change.
    with databases.as_superuser(vault, database) as connection:
        connection.execute(sql.SQL("SET ROLE {}").format(sql.Identifier(database)))
        migrations.rehearse(connection, roots)


def _try_outside(vault: Vault, setting: str, roots: migrations.Roots) -> None:
    try:
        connection = psycopg.connect(vault.setting(setting), autocommit=True, connect_timeout=10)
    except psycopg.OperationalError as error:
        raise errors.Problem(f"Cannot open the database in {setting}: {error}") from None
    with connection:
        migrations.rehearse(connection, roots)


def _try_redis(url: str) -> None:
    try:
        redis.Redis.from_url(url, socket_timeout=10, socket_connect_timeout=10).ping()
    except (redis.RedisError, ValueError) as error:
        raise errors.Problem(f"Cannot use the server in REDIS_URL: {error}") from None


if __name__ == "__main__":
    errors.run(main)
