"""The decisions of backups and restores that need no server."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from stackctl.restoring import default_parts, missing_settings
from stackops.backup import nightly, remote
from stackops.backup.addresses import Address
from stackops.backup.archive import outdated_upgrade_backups
from stackops.backup.remote import Copy, pick
from stackops.errors import Problem
from stackops.secrets import vault as vaults

BOTH = ["metadata", "warehouse"]


def test_h3_an_outside_warehouse_is_left_alone_unless_it_is_named():
    assert default_parts(BOTH, {}) == BOTH
    assert default_parts(BOTH, {"METADATA_URL": "postgresql://db/airflow"}) == BOTH
    assert default_parts(BOTH, {"WAREHOUSE_URL": "postgresql://db/warehouse"}) == ["metadata"]


def test_a_new_machine_takes_over_the_time_zone_unless_it_has_its_own():
    saved = {"STACK_TIMEZONE": "Europe/Berlin", "SFTP_HOST": None, "AIRFLOW_PORT": None}
    assert missing_settings(saved, {}) == ({"STACK_TIMEZONE": "Europe/Berlin"}, ["SFTP_HOST"])
    assert missing_settings(saved, {"STACK_TIMEZONE": "UTC", "SFTP_HOST": "sftp"}) == ({}, [])


def test_many_tries_of_one_upgrade_do_not_push_out_the_backup_from_before_it():
    times = [f"2026010{day}T090000Z" for day in range(1, 7)] + [f"20260107T1{hour}0000Z" for hour in range(6)]
    paths = [Path(f"before-upgrade-a1-{time}.tar") for time in times]
    assert outdated_upgrade_backups(paths) == [paths[0], paths[1], paths[7], paths[8]]


def test_the_newest_copy_is_only_taken_when_all_are_of_one_stack():
    old, new, other = (Copy(name, name, *whose, datetime.now(UTC)) for name, *whose in ("1ax", "2ax", "3by"))
    moved = Copy("4", "4", "a", "y", datetime.now(UTC))
    assert pick([old, new, moved], None) == moved
    with pytest.raises(Problem, match="Several stacks"):
        pick([old, moved, new], None)
    assert pick([old, new], None) == new
    assert pick([old, new, other], "1") == old
    for copies, name, message in [([old, other], None, "Several stacks"), ([old], "9", "named 9"), ([], None, "no")]:
        with pytest.raises(Problem, match=message):
            pick(copies, name)


def test_an_s3_address_keeps_its_keys_off_the_command_line(tmp_path):
    address = Address.parse("s3://KEY:se%2Fcr+et@s3.example.com/bucket/folder?region=eu-west-1")
    assert address.for_restic(tmp_path, tmp_path, "") == (
        ["--repo=s3:https://s3.example.com/bucket/folder", "--option=s3.region=eu-west-1"],
        {"AWS_ACCESS_KEY_ID": "KEY", "AWS_SECRET_ACCESS_KEY": "se/cr+et"},
    )
    assert str(address) == "s3://s3.example.com/bucket/folder"


@pytest.mark.parametrize(
    "text",
    [
        "s3://s3.example.com/bucket",
        "s3://KEY@s3.example.com/bucket",
        "s3://KEY:hidden@s3.example.com",
        "s3://KEY:hidden/more@s3.example.com/bucket",
        "s3://KEY:hidden#more@s3.example.com/bucket",
        "sftp://user:hidden@host/folder?hostkey=x",
        "ftp://user:hidden@host/folder",
    ],
)
def test_a_malformed_address_is_refused_without_being_repeated(text):
    with pytest.raises(Problem, match="must look like") as refusal:
        Address.parse(text)
    assert "hidden" not in str(refusal.value)


def test_a_try_without_the_passphrase_does_not_keep_a_new_machine_from_adopting_the_right_one(tmp_path, monkeypatch):
    monkeypatch.setattr(vaults, "PATH", tmp_path / "vault.json")
    with pytest.raises(Problem, match="need their passphrase"):
        remote.known_passphrase()
    remote.adopt_passphrase("right")
    assert remote.known_passphrase() == remote.passphrase() == "right"


def test_the_reminder_of_the_passphrase_is_repeated_so_that_it_stays_open(tmp_path, monkeypatch):
    sent = []
    monkeypatch.setattr(vaults, "PATH", tmp_path / "vault.json")
    monkeypatch.setattr(nightly.alerts, "send", lambda *_, key: sent.append(key))
    monkeypatch.setenv("BACKUP_REMOTE", "sftp://user:password@host/folder")
    monkeypatch.setenv("BACKUP_KEEP", "0")
    vaults.Vault().save(vaults.PATH)
    schedule, now = nightly.Schedule(), datetime.now(UTC)
    for minutes in (0, 1, 61):
        schedule.do_what_is_due(now + timedelta(minutes=minutes))
    assert sent == ["backup/passphrase"] * 2
