"""The samples on a Postgres, a Redis and an SFTP server that are not the stack's."""

import contextlib
import secrets
from datetime import date

import pytest

from stackctl import docker, images
from support.containers import container
from support.lean import lean_deployment
from support.sales import sales_file
from support.sftp import new_key
from support.waiting import wait_until

pytestmark = [pytest.mark.long, pytest.mark.stack]


def test_outside_postgres_redis_and_sftp_need_only_settings(tmp_path):
    password, (host_key, host_public), (own_key, own_public) = secrets.token_hex(), new_key(), new_key()
    files = tmp_path / "outside"
    files.mkdir()
    contents = {
        "password": password,
        "host_key": host_key,
        "partner.pub": own_public,
        "reader.pub": own_public,
    }
    for name, text in contents.items():
        (files / name).write_text(text)
    outside = {
        "METADATA_URL": f"postgresql://postgres:{password}@their-postgres:5432/their_metadata",
        "WAREHOUSE_URL": f"postgresql://postgres:{password}@their-postgres:5432/their_warehouse",
        "REDIS_URL": f"redis://:{password}@their-redis:6379/0",
        "SFTP_HOST": "their-sftp",
        "SFTP_USER": "partner",
        "SFTP_HOST_KEY": host_public,
        "SFTP_PRIVATE_KEY": own_key.replace("\n", "\\n"),
    }
    with lean_deployment(tmp_path / "stack", **outside) as own, contextlib.ExitStack() as servers:
        own.compose("up", "--no-start", "--no-build", "postgres")  # Makes the project's network.
        bases = images.ensure_bases(own.control)

        def serve(name, image, *command, **options):
            network = [f"--network={own.control.project}_default", f"--network-alias={name}"]
            return servers.enter_context(container(image, *command, options=network, **options))

        postgres = serve(
            "their-postgres",
            bases["POSTGRES_IMAGE"],
            "postgres",
            env={"POSTGRES_PASSWORD_FILE": "/outside/password"},
            volumes={files: "/outside:ro"},
        )
        redis = serve("their-redis", bases["REDIS_IMAGE"], "redis-server", "--requirepass", password)
        sftp = serve("their-sftp", images.name(own.control, "sftp"), volumes={files: "/run/secrets/sftp:ro"})
        ready = ["exec", postgres.id, "/usr/lib/postgresql/17/bin/pg_isready", "--host=127.0.0.1"]
        wait_until(lambda: docker.run(*ready, check=False).returncode == 0, "the outside Postgres")

        def psql(database, query):
            return postgres.exec("/usr/lib/postgresql/17/bin/psql", "-XAt", "-c", query, database, "postgres")

        for database in ("their_metadata", "their_warehouse"):
            psql("postgres", f"CREATE DATABASE {database}")

        own.start()
        own.cli("smoke", "--timeout", 240)
        own.upload("sales_2006-03-01.csv", sales_file(date(2006, 3, 1)))
        own.wait_for_dag("sales")
        own.cli("backfill", "sales", "--from", "2006-03-01", "--to", "2006-03-01")

        assert sftp.exec("ls", "/srv/sftp/sales") == "sales_2006-03-01.csv"
        assert psql("their_warehouse", "SELECT count(*) FROM sales") == "30"
        assert psql("their_metadata", "SELECT count(*) FROM dag_run WHERE dag_id = 'smoke'") == "1"
        assert "celery-task-meta" in redis.exec("env", f"REDISCLI_AUTH={password}", "redis-cli", "keys", "*")
        assert own.sql("SELECT to_regclass('dag_run') IS NULL AS empty", "airflow") == [{"empty": "t"}]
        assert "sftp" not in {each.service for each in own.control.containers()}
