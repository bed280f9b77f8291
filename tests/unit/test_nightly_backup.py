"""Whatever goes wrong in a nightly backup alerts."""

from types import SimpleNamespace

import psycopg
import pytest

from stackops.backup import archive, nightly


@pytest.fixture
def alerts(tmp_path, monkeypatch):
    sent = []
    monkeypatch.setattr(archive, "FOLDER", tmp_path)
    monkeypatch.setattr(nightly.Vault, "load", lambda: SimpleNamespace(first_start={"id": "a"}))
    monkeypatch.setattr(nightly.alerts, "send", lambda subject, body: sent.append(subject))
    return sent


def test_an_error_of_the_database(alerts, monkeypatch):
    def save(*_):
        raise psycopg.OperationalError("The server closed the connection.")

    monkeypatch.setattr(archive, "save", save)
    nightly.take(keep=1)
    assert alerts == ["The nightly backup failed"]


def test_an_old_backup_that_cannot_be_removed(alerts, tmp_path, monkeypatch):
    (tmp_path / "nightly-a-1.tar").mkdir()
    (new := tmp_path / "nightly-a-2.tar").touch()
    monkeypatch.setattr(archive, "save", lambda *_: new)
    nightly.take(keep=1)
    assert alerts == ["Old backups could not be removed"]
