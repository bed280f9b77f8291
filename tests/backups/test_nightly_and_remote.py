"""The nightly backup, its copy on real S3 and SFTP servers, and the weekly rehearsal."""

import os
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import pytest

from stackops.backup import archive, nightly, remote
from stackops.errors import Problem
from support.backups import sql
from support.containers import container, image
from support.sftp import new_key
from support.waiting import wait_until

SAVED = (["saved"], ["saved"])


@pytest.fixture
def open_alerts(monkeypatch):
    found = {}
    monkeypatch.setattr(nightly.alerts, "send", lambda subject, body, key: found.update({key: f"{subject}\n{body}"}))
    monkeypatch.setattr(nightly.alerts, "resolve", lambda key: found.pop(key, None))
    return found


def nights(machine, *days):
    """Let the service do a round on each of these days from now."""
    schedule = nightly.Schedule()
    for day in days:
        schedule.do_what_is_due(datetime.now(UTC) + timedelta(days=day))
    return sorted(machine.backups.glob("nightly-*"))


def s3_address(server, folder="stack"):
    return f"s3+http://{server.access_key}:{server.secret_key}@{urlsplit(server.url).netloc}/{server.bucket}/{folder}"


def test_the_newest_are_kept_and_one_is_rehearsed_each_week(new_machine, open_alerts, monkeypatch, capsys):
    monkeypatch.setenv("BACKUP_KEEP", "2")
    machine = new_machine().fill()
    (abandoned := machine.backups / ".nightly-1.tar.abc").touch()
    os.utime(abandoned, (0, 0))
    assert nights(machine, 0) == []
    assert len(nights(machine, 1, 2, 8)) == 2
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [
        *("Wrote", "Rehearsed", "Wrote", "Wrote", "Rehearsed")
    ]
    assert not abandoned.exists()
    assert open_alerts == {}
    assert machine.state() == SAVED
    left = "SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles"
    assert [name for (name,) in sql(f"{machine.server.url}/postgres", left) if "rehearsal" in name] == []


def test_a_backup_that_does_not_restore_alerts_without_the_row_until_one_does(new_machine, open_alerts):
    machine = new_machine().fill()
    machine.sql(
        "warehouse", "ALTER TABLE sales ADD CONSTRAINT odd CHECK (current_setting('search_path') LIKE '%public%')"
    )
    nights(machine, 1)
    assert list(open_alerts) == ["backup/rehearsal"]
    assert 'check constraint "odd"' in open_alerts["backup/rehearsal"]
    assert "saved" not in open_alerts["backup/rehearsal"]
    machine.sql("warehouse", "ALTER TABLE sales DROP CONSTRAINT odd")
    nights(machine, 2)
    assert open_alerts == {}


def test_a_rehearsal_does_not_fill_the_disk(new_machine, open_alerts, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10_000_000))
    nights(new_machine().fill(), 1)
    assert "of free disk" in open_alerts["backup/rehearsal"]


def test_a_failed_backup_alerts_and_keeps_the_earlier_ones(new_machine, outside, open_alerts, monkeypatch):
    monkeypatch.setenv("BACKUP_KEEP", "1")
    role = outside.new_role("loader")
    machine = new_machine(WAREHOUSE_URL=outside.new_database(role)).fill()
    first = nights(machine, 1)
    sql(f"{outside.url}/postgres", f"ALTER ROLE {role} NOLOGIN")
    assert nights(machine, 2) == first
    assert "not permitted to log in" in open_alerts["backup/nightly"]


def test_an_old_backup_that_cannot_be_removed_alerts(new_machine, open_alerts):
    machine = new_machine().fill()
    (machine.backups / f"nightly-{machine.vault.first_start['id']}-1.tar").mkdir()
    nightly.take(machine.vault, keep=1)
    assert list(open_alerts) == ["backup/prune"]


def test_backups_before_upgrades_are_pruned_and_no_others(new_machine):
    machine = new_machine().fill()
    others = {machine.backups / name for name in ("before-upgrade-other1-20200101T000000Z.tar", "upgrade")}
    for path in others:
        path.touch()
    taken = [archive.save(machine.vault, "before-upgrade") for _ in range(5)]
    assert set(machine.backups.iterdir()) == {*others, taken[0], *taken[2:]}


def test_with_one_setting_a_new_machine_restores_from_s3_by_address_and_passphrase(
    new_machine, s3_server, open_alerts, monkeypatch, capsys
):
    monkeypatch.setenv("BACKUP_KEEP", "1")
    monkeypatch.setenv("BACKUP_REMOTE", address := s3_address(s3_server))
    machine = new_machine().fill()
    nightly.remind_of_the_passphrase()
    assert list(open_alerts) == ["backup/passphrase"]
    passphrase = remote.show_passphrase()
    nightly.remind_of_the_passphrase()
    remote.configured().put(manual := machine.back_up(), machine.vault.first_start["id"], "manual")
    machine.work("later")
    [newest] = nights(machine, 1, 2)
    assert open_alerts == {}
    assert "Rehearsed" in capsys.readouterr().out
    stored = b"".join(map(s3_server.read, s3_server.keys()))
    assert not any(text.encode() in stored for text in (machine.vault.secrets["fernet_key"], "manifest.json"))

    monkeypatch.delenv("BACKUP_REMOTE")
    machine = new_machine()
    with pytest.raises(Problem, match="another passphrase"):
        remote.Remote(address, "wrong").fetch(None)
    copies = remote.Remote(address, passphrase)
    assert [each.name for each in copies.copies()] == [manual.name, newest.name]
    machine.restore(copies.fetch(None))
    assert machine.state() == (["saved", "later"], ["saved", "later"])

    remote.adopt_passphrase(passphrase)
    monkeypatch.setenv("BACKUP_REMOTE", address)
    [own] = nights(machine, 3)
    assert open_alerts == {}
    assert [each.name for each in copies.copies()] == [manual.name, newest.name, own.name]


def test_a_copy_that_fails_alerts_without_the_secret_and_is_made_up_for(
    new_machine, s3_server, open_alerts, monkeypatch
):
    machine = new_machine().fill()
    monkeypatch.setenv("BACKUP_REMOTE", s3_address(s3_server))
    monkeypatch.setenv("BACKUP_PASSPHRASE", "chosen")
    with monkeypatch.context() as patch, s3_server.paused():
        patch.setattr(remote, "FIRST_ANSWER_WITHIN", 1)
        [taken] = nights(machine, 1)
    assert list(open_alerts) == ["backup/copy"]
    assert s3_server.secret_key not in open_alerts["backup/copy"]
    nights(machine, 0)
    assert open_alerts == {}
    assert [each.name for each in remote.configured().copies()] == [taken.name]
    with pytest.raises(Problem, match="There are no backups at"):
        remote.Remote(s3_address(s3_server, "elsewhere"), "any").fetch(None)


def test_sftp_with_a_key_and_a_pinned_host_key(new_machine, sftp_server, monkeypatch):
    machine = new_machine().fill()
    monkeypatch.setenv("BACKUP_SSH_KEY", sftp_server.keys["partner"].replace("\n", "\\n"))
    address = f"sftp://partner@{sftp_server.host}:{sftp_server.port}/sales/backups?host_key="
    copies, backup = remote.Remote(address + quote(sftp_server.host_key), "passphrase"), machine.back_up()
    copies.put(backup, "a", "manual")
    assert copies.fetch(None).read_bytes() == backup.read_bytes()
    with pytest.raises(Problem, match="Host key verification failed"):
        remote.Remote(address + new_key()[1], "passphrase").copies()


def test_sftp_with_a_password_in_the_address(new_machine):
    machine, password = new_machine().fill(), "p@ss/w:rd #$1"
    serve = (
        'useradd -m keeper && echo "keeper:$PASSWORD" | chpasswd && ssh-keygen -qN "" -t ed25519 -f /tmp/key'
        " && mkdir -p /run/sshd && exec /usr/sbin/sshd -D -f /dev/null -h /tmp/key -o 'Subsystem sftp internal-sftp'"
        " -o PerSourcePenalties=no"
    )
    with container(
        image("sftp"), "-c", serve, ports=[22], env={"PASSWORD": password}, options=["--entrypoint=sh"]
    ) as it:
        wait_until(lambda: ":0016 " in it.exec("cat", "/proc/net/tcp"), "the SFTP server")
        address = f"sftp://keeper:{{}}@127.0.0.1:{it.port(22)}/~/backups"
        copies, backup = remote.Remote(address.format(quote(password, safe="")), "passphrase"), machine.back_up()
        copies.put(backup, "a", "manual")
        assert copies.fetch(backup.name).read_bytes() == backup.read_bytes()
        assert "snapshots" in it.exec("ls", "/home/keeper/backups")
        with pytest.raises(Problem, match="Permission denied"):
            remote.Remote(address.format("wrong"), "passphrase").copies()
