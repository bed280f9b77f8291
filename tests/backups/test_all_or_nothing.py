"""A restore changes all that it was asked to or nothing, saves what was there first, and touches nothing else."""

import hashlib
import io
import json
import multiprocessing
import os
import signal
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime

import pytest

from stackctl import dotenv
from stackkit.settings.env_file import OwnVariables
from stackops.backup import archive, journal, psql, restore, volumes
from stackops.errors import Problem
from stackops.secrets import vault as vaults
from support.backups import REVISION, sql

SAVED, BOTH = (["saved"], ["saved"]), (["saved", "later"], ["saved", "later"])
THEIRS = {"STACK_TIMEZONE": "Europe/Berlin", "SAMPLE_DATA": "false", "ADMIN_USERNAME": "ann"}


@pytest.fixture
def later(new_machine):
    """A machine that has worked since its backup, and that backup."""
    machine = new_machine().fill()
    backup = machine.back_up()
    machine.work("later")
    return machine, backup


def kill_restore(machine, backup, owner, name, calls_before=0, **options):
    """Restore in a process that dies by SIGKILL at a call of that function."""

    def child():
        os.setsid()  # As in a container, psql dies with it.
        original, calls = getattr(owner, name), iter(range(calls_before))

        def dying(*args, **named):
            if next(calls, None) is None:
                os.killpg(0, signal.SIGKILL)
            return original(*args, **named)

        setattr(owner, name, dying)
        machine.restore(backup, safety_backup=False, **options)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def start(machine):
    """As `secrets` and `airflow-init` begin."""
    vault = machine.vault
    vault.apply(dotenv.read(machine.env_file)[0])
    vault.save(vaults.PATH)
    journal.finish_interrupted()


@pytest.mark.parametrize(
    ("moment", "restored"),
    [
        pytest.param((psql.Transaction, "include", 4), False, id="while loading"),
        pytest.param((journal, "write"), False, id="before the journal"),
        pytest.param((vaults.Vault, "save", 1), False, id="before the keys"),
        pytest.param((psql.Transaction, "commit"), True, id="before the first commit"),
        pytest.param((psql.Transaction, "commit", 1), True, id="between the commits"),
        pytest.param((tarfile.TarFile, "utime", 5), True, id="in a file"),
    ],
)
def test_h2_killed_half_way_the_next_start_has_the_old_state_or_the_new(new_machine, moment, restored):
    machine = new_machine(**THEIRS).fill()
    (machine.files / "data/report.txt").write_text("whole")
    backup, saved = machine.back_up(), machine.vault
    machine = new_machine().fill()
    machine.work("later")
    own = machine.vault

    kill_restore(machine, backup, *moment, take_over=THEIRS)
    start(machine)

    assert dotenv.read(machine.env_file)[0] == (THEIRS if restored else {})
    assert machine.state() == (SAVED if restored else BOTH)
    expected = saved if restored else own
    assert (machine.vault.first_start, machine.vault.secrets) == (expected.first_start, expected.secrets)
    assert [path.read_text() for path in (machine.files / "data").iterdir()] == ["whole"] * restored
    assert {path.name for path in vaults.PATH.parent.iterdir()} == {"vault.json", "restore.lock"}
    machine.work("next")
    journal.finish_interrupted()
    assert machine.state()[1][-1] == "next"


def test_a_restore_is_never_finished_without_the_settings_of_its_data(new_machine):
    backup = new_machine(**THEIRS).fill().back_up()
    machine = new_machine().fill()
    machine.work("later")
    kill_restore(machine, backup, restore, "_add_to_env", take_over=THEIRS)
    for attempt in (lambda: start(machine), lambda: machine.restore(backup)):
        with pytest.raises(Problem, match=r"put this into \.env") as refusal:
            attempt()
    assert machine.state() == BOTH
    machine.env_file.write_text(str(refusal.value).partition("\n")[2])
    start(machine)
    assert (machine.state(), dotenv.read(machine.env_file)[0]) == (SAVED, THEIRS)


@pytest.mark.long
def test_nor_without_its_own_variables_whose_values_are_not_shown(new_machine):
    vault = (theirs := new_machine().fill()).vault
    vault.apply(vault.settings, OwnVariables({"AIRFLOW_CONN_CRM": "hidden"}, {}))
    vault.save(vaults.PATH)
    backup, machine = theirs.back_up(), new_machine()
    kill_restore(machine, backup, restore, "_add_to_env", take_over=["AIRFLOW_CONN_CRM"])
    with pytest.raises(Problem, match=r"AIRFLOW_CONN_CRM=\(as in the backup's vault.json\)$"):
        start(machine)


def test_an_interrupted_restore_is_not_finished_in_another_database(later, outside):
    machine, backup = later
    kill_restore(machine, backup, psql.Transaction, "commit", 1)
    vault = machine.vault
    vault.settings["WAREHOUSE_URL"] = theirs = outside.new_database()
    vault.save(vaults.PATH)
    with pytest.raises(Problem, match="Set WAREHOUSE_URL back"):
        journal.finish_interrupted()
    assert sql(theirs, "SELECT to_regclass('sales')") == [(None,)]
    machine.restore(backup)  # Naming both takes the place of the interrupted one.
    assert machine.state() == SAVED


def test_a_start_waits_for_a_restore_that_is_still_running(later):
    with ThreadPoolExecutor() as pool:
        with journal.locked():
            start = pool.submit(journal.finish_interrupted)
            assert not wait([start], timeout=0.5).done
        start.result()


def test_h2_when_the_second_database_fails_the_first_is_unchanged(new_machine):
    machine = new_machine().fill()
    # A check that was true of the row when it was written, and is not when it is loaded.
    machine.sql("warehouse", "ALTER TABLE sales ADD CHECK (current_setting('search_path') LIKE '%public%')")
    backup = machine.back_up()
    machine.work("later")
    with pytest.raises(
        Problem, match=r"(?s)The warehouse could not be restored.*check constraint.*Nothing was changed"
    ):
        machine.restore(backup)
    journal.finish_interrupted()
    assert machine.state() == BOTH


def test_h3_the_safety_backup_undoes_a_restore(later):
    machine, backup = later
    machine.restore(backup)
    [safety] = machine.backups.glob("before-restore-*.tar")
    assert safety.stat().st_mode & 0o777 == 0o600
    machine.restore(safety)
    assert machine.state() == BOTH


def test_h3_without_a_safety_backup_nothing_is_replaced_unless_that_is_asked_for(later):
    machine, backup = later
    machine.sql("metadata", "ALTER TABLE alembic_version DROP version_num")
    with pytest.raises(Problem, match=r"(?s)could not be saved first.*--no-safety-backup"):
        machine.restore(backup)
    assert machine.state() == BOTH
    machine.restore(backup, safety_backup=False)
    assert machine.state() == SAVED


def test_h3_the_metadata_alone_never_opens_an_outside_warehouse_and_records_the_runs_it_forgets(new_machine, outside):
    role = outside.new_role("loader")
    machine = new_machine(WAREHOUSE_URL=outside.new_database(role)).fill()
    backup = machine.back_up()
    machine.work("later")
    sql(f"{outside.url}/postgres", f"ALTER ROLE {role} NOLOGIN")
    machine.restore(backup, "metadata")
    sql(f"{outside.url}/postgres", f"ALTER ROLE {role} LOGIN")
    assert machine.state() == (["saved"], ["saved", "later"])
    assert machine.sql("metadata", "SELECT part FROM stackkit.restores") == [("metadata",)]
    forgotten = machine.sql("metadata", "SELECT dag_id, logical_date FROM stackkit.forgotten_runs")
    assert forgotten == [("later", datetime(2020, 3, 5, tzinfo=UTC))]
    [safety] = machine.backups.glob("before-restore-*.tar")
    with pytest.raises(Problem, match="does not hold the warehouse"):
        machine.restore(safety)


def test_the_warehouse_alone_records_which_runs_lost_their_rows_and_a_later_restore_keeps_that(later):
    machine, backup = later
    between = machine.back_up()
    machine.restore(backup, "warehouse")
    assert machine.state() == (["saved", "later"], ["saved"])
    lost = """
        SELECT dag_id FROM dag_run, stackkit.restores
        WHERE part = 'warehouse' AND end_date BETWEEN taken_at AND restored_at
    """
    assert machine.sql("metadata", lost) == [("later",)]
    machine.restore(between, "metadata")
    assert machine.sql("metadata", lost) == [("later",)]


def test_rotated_secrets_stay_rotated_and_the_backups_key_is_remembered(later):
    machine, backup = later
    vault, old_key = machine.vault, machine.vault.secrets["fernet_key"]
    vault.rotate()
    vault.save(vaults.PATH)
    machine.restore(backup)
    assert machine.state() == SAVED
    assert machine.vault.secrets == vault.secrets
    assert old_key in machine.vault.history("fernet_key")


def test_files_come_back_with_their_modes_and_newer_ones_stay(new_machine, tmp_path):
    data = new_machine().files / "data"
    (data / "folder").mkdir(0o750)
    for name in ("folder/lost", "corrected"):
        (data / name).write_text("saved")
    (data / "folder/lost").chmod(0o664)
    volumes.pack(packed := tmp_path / "files.tar.gz")
    (data / "folder").rename(data / "moved")
    (data / "corrected").write_text("newer")
    assert volumes.put_back(packed) == []
    assert [(data / name).read_text() for name in ("folder/lost", "corrected")] == ["saved", "newer"]
    assert [(data / name).stat().st_mode & 0o777 for name in ("folder", "folder/lost")] == [0o750, 0o664]


def written_as_by_release_0_1(machine, folder, **changes):
    machine.vault.save(folder / "vault.json")
    for part in archive.PARTS:
        subprocess.run(["pg_dump", "--format=custom", f"--file={folder}/{part}.dump", machine.url(part)], check=True)
    files = sorted(folder.iterdir())
    manifest = {"kind": "airflow-stack backup", "format": 1, "created": "2026-01-01T00:00:00+00:00"}
    manifest |= {"revision": REVISION, "sha256": {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in files}}
    (folder / "manifest.json").write_text(json.dumps(manifest | changes))
    with tarfile.open(backup := machine.backups / "old.tar", "w") as tar:
        for file in [folder / "manifest.json", *files]:
            tar.add(file, file.name)
    return backup


def test_a_version_1_backup_restores(new_machine, tmp_path_factory):
    backup = written_as_by_release_0_1(new_machine().fill(), tmp_path_factory.mktemp("old"))
    (machine := new_machine()).restore(backup)
    assert machine.state() == SAVED
    assert not list(machine.backups.iterdir())  # There was nothing to save first.


@pytest.mark.parametrize("change", [{"format": 2}, {"revision": "ffffffffffff"}])
def test_a_backup_of_a_newer_release_is_refused(new_machine, tmp_path_factory, change):
    backup = written_as_by_release_0_1(new_machine().fill(), tmp_path_factory.mktemp("new"), **change)
    with pytest.raises(Problem, match="newer release"):
        restore.describe(archive.unpack(io.BytesIO(backup.read_bytes()), tmp_path_factory.mktemp("unpacked")))


def test_a_file_that_is_cut_off_or_damaged_changes_nothing(later):
    machine, backup = later
    whole = backup.read_bytes()
    for content, message in [(whole[: len(whole) // 2], "cut off"), (whole.replace(b"PGDMP", b"PGDMQ"), "damaged")]:
        backup.write_bytes(content)
        with pytest.raises(Problem, match=message):
            machine.restore(backup)
    assert machine.state() == BOTH


def test_another_stacks_settings_are_named_and_only_harmless_values_are_shown(new_machine, tmp_path_factory):
    machine = new_machine(STACK_TIMEZONE="Europe/Berlin", SFTP_PASSWORD="hidden", SFTP_PORT="22", PATH="/bin").fill()
    backup = archive.unpack(io.BytesIO(machine.back_up().read_bytes()), tmp_path_factory.mktemp("unpacked"))
    assert restore.describe(backup)["settings"] == {}
    new_machine()
    shown = {"STACK_TIMEZONE": "Europe/Berlin", "SFTP_PASSWORD": None, "POSTGRES_PASSWORD": None}
    assert restore.describe(backup)["settings"] == shown
