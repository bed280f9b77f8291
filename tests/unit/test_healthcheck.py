"""The health check ends a process that has hung, and no other."""

import os
import subprocess
import time

import pytest

from stackops import liveness
from stackops.alerts import disks, health
from support.isolation import ROOT

SCRIPT = ROOT / "src/stackops/image/healthcheck"
GB = disks.GB


class Service:
    def __init__(self, folder, process):
        self.folder, self.process, self.marks = folder, process, folder / "marks"
        self.marks.mkdir()
        (folder / "service.pid").write_text(str(process.pid))
        self.postgres(up=True)

    def postgres(self, up):
        (self.folder / "psql").write_text(f"#!/bin/sh\nexit {0 if up else 2}\n")
        (self.folder / "psql").chmod(0o755)

    def check(self, *arguments, times=1):
        paths = {"HEALTH_STATE": self.folder, "HEALTH_MARKS": self.marks, "PATH": f"{self.folder}:{os.environ['PATH']}"}
        return [subprocess.run(["sh", SCRIPT, "svc", *arguments], env=paths).returncode for _ in range(times)][-1]

    @property
    def ended(self):
        told = (self.marks / "svc.restarted").exists()
        assert (self.process.wait(10) if told else self.process.poll()) == (-9 if told else None)
        return told


@pytest.fixture
def service(tmp_path):
    with subprocess.Popen(["sleep", "600"]) as process:
        yield Service(tmp_path, process)
        process.kill()


def test_a2_a_service_that_keeps_failing_its_probe_is_ended(service):
    assert service.check("needs-postgres", "true") == 0
    assert (service.marks / "svc").exists()
    assert service.check("needs-postgres", "false", times=8) == 1
    assert not service.ended
    service.check("needs-postgres", "false")
    assert service.ended


def test_one_good_check_starts_the_count_again(service):
    for _ in range(2):
        service.check("true")
        service.check("false", times=8)
    assert not service.ended


def test_a_start_may_take_longer(service):
    service.check("false", times=29)
    assert not service.ended
    service.check("false")
    assert service.ended


def test_nothing_is_ended_while_postgres_is_away_nor_just_after(service):
    service.check("needs-postgres", "true")
    service.postgres(up=False)
    assert service.check("needs-postgres", "false", times=12) == 1
    service.postgres(up=True)
    service.check("needs-postgres", "false", times=8)
    assert not service.ended


def test_a_process_with_a_pulse_is_unhealthy_but_lives_until_that_stops(service):
    pulse = service.folder / "pulse"
    pulse.touch()
    assert service.check("pulses", "false", times=12) == 1
    assert not service.ended
    os.utime(pulse, (0, time.time() - 90))
    service.check("pulses", "true", times=9)
    assert service.ended


def test_a_draining_worker_is_left_alone(service, monkeypatch):
    service.check("true")
    monkeypatch.setattr(liveness, "DRAINING", service.folder / "draining")
    liveness.draining()
    service.check("pulses", "false", times=12)
    assert not service.ended


def test_a2_one_stuck_loop_stops_the_pulse_of_all(tmp_path, monkeypatch):
    monkeypatch.setattr(liveness, "PULSE", pulse := tmp_path / "pulse")
    monkeypatch.setattr(liveness, "_expected", {})
    liveness.beat("slow", within=0)
    pulse.unlink()
    liveness.beat("quick", within=60)
    assert not pulse.exists()
    liveness.beat("slow", within=60)
    assert pulse.exists()


def test_a_service_without_a_fresh_mark_is_unhealthy_and_redis_explains_the_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "MARKS", tmp_path)
    for name in (*health.ALWAYS, "redis", "proxy"):
        (tmp_path / name).touch()
    assert health.unhealthy(time.time()) == []
    (tmp_path / "backup").unlink()
    for name in ("redis", "airflow-worker"):
        os.utime(tmp_path / name, (0, 0))
    found = {alert.key: alert.explained for alert in health.unhealthy(time.time())}
    assert found == {"backup": False, "redis": False, "airflow-worker": True}


@pytest.mark.parametrize(
    ("used", "free", "filling"),
    [(91, 9, True), (88, 12, None), (80, 20, False), (1950, 50, False), (1990, 10, True), (4.2, 0.8, True)],
)
def test_when_a_disk_counts_as_filling(used, free, filling):
    assert disks.is_filling(used * GB, free * GB) is filling
