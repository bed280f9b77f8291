"""What can be said about dbt pipelines without dbt. tests/servers/test_dbt.py runs it."""

from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from stackctl import locking
from stackctl.errors import Problem
from stackctl.scaffold import deployment, docker_files, pipeline
from stackctl.upgrade import plan
from stackctl.verify.new_files import unread
from stackkit.dbt import DbtProject
from stackkit.dbt.command import DbtError, day_variables
from stackkit.dbt.operators import only_adds_rows
from stackkit.periods import Period
from stackops import migrations
from support.dbt import write_files

MIDNIGHT, HOUR, DAY = datetime(2026, 3, 12, tzinfo=UTC), timedelta(hours=1), timedelta(days=1)
TODAY = date(2026, 3, 12)


@pytest.mark.parametrize(
    ("start", "length", "last_day"),
    [(MIDNIGHT, DAY, 12), (MIDNIGHT + 6 * HOUR, DAY, 12), (MIDNIGHT + 23 * HOUR, HOUR, 12), (MIDNIGHT, 3 * DAY, 14)],
)
def test_the_days_of_a_period(start, length, last_day):
    variables = day_variables(Period(start, start + length))
    assert (variables["business_day"], variables["last_day"]) == ("2026-03-12", f"2026-03-{last_day}")


def test_the_variables_are_in_the_stacks_time_zone():
    start = MIDNIGHT - 9 * HOUR
    assert list(day_variables(Period(start, start + DAY, ZoneInfo("Asia/Tokyo"))).values()) == [
        *("2026-03-12", "2026-03-12", "2026-03-12T00:00:00+09:00", "2026-03-13T00:00:00+09:00")
    ]


@pytest.mark.parametrize(
    ("run_type", "clears", "late", "expected"),
    [
        ("scheduled", 0, HOUR, True),
        ("scheduled", 1, HOUR, False),
        ("scheduled", 0, DAY, False),
        ("manual", 0, HOUR, False),
    ],
)
def test_only_the_first_run_of_the_newest_day_adds_rows(run_type, clears, late, expected):
    run = SimpleNamespace(run_type=run_type, clear_number=clears)
    assert only_adds_rows(run, Period(MIDNIGHT - DAY, MIDNIGHT), MIDNIGHT + late) is expected


def test_a_project_that_cannot_work_says_why(tmp_path, monkeypatch):
    with pytest.raises(DbtError, match=r"has no dbt_project\.yml"):
        DbtProject(tmp_path, schema="shop")
    (tmp_path / "dbt_project.yml").touch()
    with pytest.raises(DbtError, match="sets the variable business_day itself"):
        DbtProject(tmp_path, schema="shop", variables={"business_day": "2026-01-01"})
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DbtError, match="dbt is not installed in this image"):
        DbtProject(tmp_path, schema="shop").build()


@pytest.mark.parametrize("name", ["dbt", "public", "pg_shop"])
def test_a_name_that_dbt_or_postgres_has_taken_is_refused(tmp_path, name):
    with pytest.raises(Problem, match="is taken"):
        pipeline.files(tmp_path, name, TODAY, dbt=True)


def test_dbt_comes_with_the_first_dbt_pipeline_and_its_files_stay_the_owners(tmp_path):
    files = deployment.owners_files("own") | deployment.our_files("own", samples=False)
    assert locking.DBT_LOCK not in files | pipeline.files(tmp_path, "plain", TODAY)
    deployment.write(tmp_path, files)
    deployment.write(tmp_path, pipeline.files(tmp_path, "shop", TODAY, dbt=True))
    pins = locking.PIN.findall(lock_file := (tmp_path / locking.DBT_LOCK).read_text())
    assert "dbt-postgres" in pins
    assert all("--hash=" in pin[0] for pin in locking.PIN.finditer(lock_file))
    assert locking.DBT_LOCK in docker_files.IN_THE_DEPLOYMENT
    assert not locking.missing_dbt_files(tmp_path)

    (tmp_path / "Dockerfile").unlink()  # So that an upgrade has something to do.
    changes = plan.make(tmp_path)
    assert "Dockerfile" in changes.write
    assert [path for path in (*changes.write, *changes.remove) if "dbt" in path] == []


def test_a_folder_of_models_or_macros_holds_no_migrations(tmp_path):
    write_files(tmp_path, dict.fromkeys(["shop/dbt_project.yml", "shop/macros/migrations/a.sql"], ""))
    write_files(tmp_path, {"shop/migrations/100_raw.sql": ""})
    assert list(migrations.find([tmp_path])) == ["shop/100_raw.sql"]


def test_verify_waits_for_a_file_whose_error_is_older_than_the_restart():
    errors = [
        {"filename": "cured.py", "timestamp": "2026-03-12T09:59:00.5Z"},
        {"filename": "broken.py", "timestamp": "2026-03-12T10:00:09Z"},
    ]
    files, started = {"new.py", "known.py", "cured.py", "broken.py"}, "2026-03-12T10:00:00.123456789Z\n"
    assert unread(files, [{"relative_fileloc": "known.py"}], errors, started) == {"new.py", "cured.py"}
