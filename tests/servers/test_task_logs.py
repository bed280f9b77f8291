"""Task logs in a real S3 server."""

import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from stackops.errors import Problem
from stackops.keeper.housekeeping import remove_logs
from stackops.task_logs import bucket, configuration, copying, reading

LOG = "dag_id=a/run_id=manual__2026-01-01T00:00:00+00:00/task_id=b/attempt=1.log"
READ = f"""
from unittest.mock import Mock
from airflow.utils.log.log_reader import TaskLogReader
handler = TaskLogReader().log_handler
handler._render_filename = lambda *_: {LOG!r}
print([each.event for each in handler.read(Mock(state="success", try_number=1), 1)[0]])
"""


def address(server, secret=None, name=None):
    login = f"{server.access_key}:{secret or server.secret_key}"
    return f"{server.url.replace('http://', f's3+http://{login}@')}/{name or server.bucket}/logs"


@pytest.fixture
def logs(s3_server, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGS_REMOTE", address(s3_server))
    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(tmp_path / "logs"))
    (tmp_path / "logs" / LOG).parent.mkdir(parents=True)
    (tmp_path / "logs" / LOG).write_text('{"timestamp": "2026-01-01T00:00:01Z", "event": "first é"}\n')
    return tmp_path / "logs"


def copy():
    copying.Copier().copy(time.time())


def clean_up(logs):
    remove_logs(logs, datetime.now(UTC) + timedelta(days=1))


@pytest.mark.long
def test_airflow_reads_a_log_that_is_only_in_s3(logs, s3_server):
    (logs / f"{LOG}.trigger.7.log").write_text('{"timestamp": "2026-01-01T00:00:02Z", "event": "second"}\n')
    copy()
    clean_up(logs)
    assert not (logs / LOG).exists()
    setting = configuration(address(s3_server))["logging"]["logging_config_class"]
    environment = os.environ | {"AIRFLOW__LOGGING__LOGGING_CONFIG_CLASS": setting}
    done = subprocess.run([sys.executable, "-c", READ], env=environment, capture_output=True, text=True)
    assert "'first é', 'second']" in done.stdout, done.stdout + done.stderr
    assert s3_server.secret_key not in done.stdout + done.stderr


def test_only_what_changed_is_copied_and_never_through_a_link(logs, s3_server, tmp_path):
    (tmp_path / "secrets").write_text("hunter2")
    (logs / "link.log").symlink_to(tmp_path / "secrets")
    copy()
    assert s3_server.keys() == [f"logs/{LOG}"]
    assert reading.LogsInS3().stream(LOG, None) == ([], [])  # It is still here.

    s3_server.remove(f"logs/{LOG}")
    time.sleep(0.02)  # A file's times come from a coarser clock.
    (logs / "unpacked.log").write_text("old")
    os.utime(logs / "unpacked.log", (0, 0))
    copy()
    assert s3_server.keys() == ["logs/unpacked.log"]


def test_an_outage_loses_no_log_and_a_new_bucket_gets_all(logs, s3_server, monkeypatch):
    with monkeypatch.context() as patch, s3_server.paused():
        patch.setattr(bucket, "TIMEOUT", 0.1)
        with pytest.raises(Problem, match="LOGS_REMOTE"):
            copy()
        assert "cannot be used" in reading.LogsInS3().stream("gone.log", None)[0][0]
    clean_up(logs)
    copy()
    assert s3_server.read(f"logs/{LOG}") == (logs / LOG).read_bytes()

    s3_server.new_bucket()
    monkeypatch.setenv("LOGS_REMOTE", address(s3_server))
    copy()
    assert s3_server.keys() == [f"logs/{LOG}"]


@pytest.mark.parametrize(
    ("change", "expected"), [({"secret": "hunter2"}, "SignatureDoesNotMatch"), ({"name": "absent"}, "NoSuchBucket")]
)
def test_a_wrong_address_is_explained_without_its_key(s3_server, change, expected):
    bucket.Bucket(address(s3_server)).try_out()
    with pytest.raises(Problem, match=expected) as refusal:
        bucket.Bucket(address(s3_server, **change)).try_out()
    assert not any(word in str(refusal.value) for word in ("hunter2", s3_server.secret_key, s3_server.access_key))


def test_an_address_without_a_key_is_refused():
    with pytest.raises(Problem, match="LOGS_REMOTE must look like"):
        configuration("s3+http://127.0.0.1/bucket")
