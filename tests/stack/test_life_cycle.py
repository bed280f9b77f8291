"""One stack's life under docker-compose 1.29: a plain `up`, a stop, a failed migration and a lost vault."""

import json

import pytest

from stackctl import docker
from support import needs
from support.lean import lean_deployment

pytestmark = pytest.mark.stack

PASSWORD = 'p@ss%w/rd:#&"x'


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    overrides = dict.fromkeys(["ADMIN_PASSWORD", "METADATA_PASSWORD", "REDIS_PASSWORD"], PASSWORD)
    with lean_deployment(
        tmp_path_factory.mktemp("own"), COMPOSE_COMMAND=needs.compose_1(), AIRFLOW_UID="4242", **overrides
    ) as deployment:
        deployment.compose("up", "--detach")
        deployment.wait_until_healthy()
        yield deployment


def test_plain_up_under_compose_1_passes_the_smoke_test_with_any_user_and_awkward_passwords(own):
    assert own.compose("version", "--short").stdout.startswith("1.29")
    own.cli("smoke")
    assert json.loads(own.cli("credentials", "--json").stdout)["password"] == PASSWORD
    assert own.exec("airflow-worker", "id", "-u").stdout == "4242\n"


@pytest.mark.long
def test_a_start_that_would_do_harm_stops_and_then_everything_is_still_there(own):
    for database in ("warehouse", "warehouse_test"):
        own.sql("CREATE TABLE kept AS SELECT 42 AS answer", database)
    run_id = own.trigger("smoke", conf={"word": "lasting"})
    own.finish("smoke", run_id)
    secrets = own.secrets()
    own.cli("backup", own.root / "backup.tar")
    own.cli("down")

    docker.run("volume", "rm", f"{own.control.project}_vault")
    lost = own.cli("up", "--no-build", check=False)
    assert lost.returncode == 1
    assert "restore FILE --keys-only" in lost.stderr

    migration = own.dags / "own/migrations/900_change.sql"
    migration.parent.mkdir(parents=True)
    migration.write_text("DROP TABLE kept; SELECT * FROM not_there;")
    failed = own.cli("restore", own.root / "backup.tar", "--keys-only", check=False)
    assert failed.returncode == 1
    assert 'own/900_change.sql failed in warehouse_test and was undone: relation "not_there"' in failed.stderr
    assert not any(each.up for each in own.control.containers() if each.service.startswith("airflow-"))

    migration.write_text("ALTER TABLE kept ADD note text DEFAULT 'migrated';")
    own.start()
    assert own.sql("TABLE kept") == [{"answer": "42", "note": "migrated"}]
    assert own.secrets() == secrets
    assert "The word is lasting" in own.log("smoke", run_id, "echo")
    backups = list((own.root / "backups").glob("before-upgrade-*.tar"))
    assert backups
    assert {(each.stat().st_mode & 0o777, each.stat().st_uid) for each in backups} == {(0o600, own.root.stat().st_uid)}
