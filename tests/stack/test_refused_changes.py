"""A change that cannot work is refused, and the stack goes on running."""

import os
import shutil
from contextlib import contextmanager

import pytest

from stackctl import docker


def started(stack):
    containers = [each.id for each in stack.control.containers() if each.up]
    return sorted(docker.run("inspect", "--format={{.Id}} {{.State.StartedAt}}", *containers).stdout.splitlines())


@contextmanager
def appended(path, text):
    before, times = path.read_bytes(), path.stat()
    path.write_bytes(before + text.encode())
    try:
        yield
    finally:
        path.write_bytes(before)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def refusal(stack, *command):
    before = started(stack)
    done = stack.cli(*command, check=False)
    assert done.returncode == 1, done.stdout
    assert started(stack) == before
    return done.stderr


def test_h1_a_typo_in_a_migration(stack):
    migration = stack.dags / "typo/migrations/900_typo.sql"
    migration.parent.mkdir(parents=True)
    migration.write_text("CREATE TABLE rehearsed (id int);\nCRATE TABLE other (id int);")
    try:
        said = "typo/900_typo.sql failed in warehouse_test and was undone: syntax error"
        assert said in refusal(stack, "up", "--no-build")
        assert said in stack.cli("check", check=False).stdout
    finally:
        shutil.rmtree(stack.dags / "typo")


@pytest.mark.parametrize(
    ("file", "line", "cause"),
    [
        (".env", "STACK_TIMEZONE=Europe/Londn", "STACK_TIMEZONE is malformed"),
        (".env", "WAREHOUSE_URL=postgresql://nobody:wrong@postgres/warehouse", "Cannot open the database in WAREHOUSE"),
        ("config/airflow.env", "AIRFLOW__CORE__PARALLELISM=many", "[core] parallelism"),
    ],
)
def test_a_setting_that_cannot_work(stack, file, line, cause):
    with appended(stack.root / file, f"{line}\n"):
        assert cause in refusal(stack, "up", "--no-build")


def test_two_commands_do_not_change_the_stack_at_once(stack):
    lock = stack.control.lock()
    try:
        assert "Another command" in refusal(stack, "down")
        stack.cli("status")
    finally:
        os.close(lock)


def test_h9_a_long_query(stack):
    values = ",".join(f"({number})" for number in range(30_000))
    assert stack.cli("sql", "-", input=f"SELECT count(*) FROM (VALUES {values}) v").stdout == "count\n30000\n"


def test_p5_the_stack_is_healthy_without_the_containers_that_prune_removes(stack):
    docker.run("rm", *(each.id for each in stack.control.containers() if each.service in docker.ONE_SHOT))
    stack.cli("status")
