"""One dead worker among several alerts. One that was stopped or replaced does not."""

import pytest

from stackctl import docker
from stackops.alerts import health
from stackops.celery.roster import Worker, dead
from support.alerts import received
from support.waiting import wait_until

NOW = 10_000


def worker(name, joined=1, seen=NOW, queues=("default",), remote=False, left=False):
    return Worker(name, list(queues), remote, joined, seen, left)


@pytest.mark.parametrize(
    ("others", "names"),
    [
        pytest.param([], ["a"], id="alone"),
        pytest.param([worker("b")], ["a"], id="beside a living one"),
        pytest.param([worker("b", seen=600, left=True)], ["a"], id="beside one that was scaled away"),
        pytest.param([worker("b", joined=510)], [], id="made anew"),
        pytest.param([worker("b", joined=510, seen=900, left=True)], [], id="made anew, and then stopped"),
        pytest.param([worker("b", joined=510, seen=900)], ["b"], id="its successor died too"),
        pytest.param([worker("b", seen=400), worker("c", joined=510)], ["b"], id="one came for two"),
        pytest.param([worker("b", joined=510, queues=["gpu"])], ["a"], id="the new one serves other queues"),
        pytest.param([worker("b", joined=510, remote=True)], ["a"], id="the new one is elsewhere"),
        pytest.param([worker("b", seen=600, left=True), worker("c", joined=610)], ["a"], id="another was made anew"),
    ],
)
def test_a_worker_that_fell_silent(others, names):
    assert [each.name for each in dead([worker("a", seen=500), *others], NOW)] == names


def test_a_dead_worker_is_one_message_unless_its_service_has_one(keeper):
    health.note_dead_workers([worker("here"), worker("there", queues=["gpu"], remote=True)])
    (health.MARKS / "airflow-worker").unlink()
    assert keeper.sent() == []
    keeper.wait(minutes=6)
    remote = "The remote worker there has died or is cut off"
    assert keeper.sent() == ["The service airflow-worker is not healthy", remote]
    assert "queues gpu" in keeper.bodies[remote] and "`docker logs there` on its machine" in keeper.bodies[remote]

    (health.MARKS / "airflow-worker").touch()  # Another worker of this machine is back.
    keeper.wait(minutes=6)
    assert keeper.sent() == ["The worker here has died or is cut off"]
    health.note_dead_workers([])
    assert keeper.shown() == []


@pytest.mark.long
@pytest.mark.disruptive
def test_of_three_workers_the_killed_one_alerts_and_the_stopped_one_does_not(stack):
    def about_ours():
        found = stack.sql("SELECT key FROM stackkit.alerts WHERE kind = 'service' AND resolved_at IS NULL", "airflow")
        return [name for name in (killed, stopped, living) if {"key": f"worker/{name}"} in found]

    def roster():
        command = "REDISCLI_AUTH=$(cat /run/secrets/redis/password) redis-cli hvals stack:workers"
        return stack.exec("redis", "sh", "-c", command).stdout

    with stack.scaled_workers(3):
        killed, stopped, living = (each.id for each in stack.control.containers() if each.service == "airflow-worker")
        try:
            docker.run("stop", stopped)
            docker.run("kill", killed)  # Docker does not start it again after this.
            assert wait_until(about_ours, roster, 240, interval=3) == [killed], roster()
            stack.sql(f"UPDATE stackkit.alerts SET release_at = now() WHERE key = 'worker/{killed}'", "airflow")
            subject = f"The worker {killed} has died or is cut off"
            wait_until(lambda: subject in [each["subject"] for each in received(stack)], subject, interval=2)
            assert subject in stack.cli("status", check=False).stdout
        finally:
            docker.run("start", killed, stopped)
        stack.wait_until_healthy()
        wait_until(lambda: not about_ours(), roster, 240, interval=3)
