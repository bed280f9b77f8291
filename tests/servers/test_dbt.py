"""The real dbt on a real Postgres, through Airflow's own way of running a task."""

import itertools
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from types import SimpleNamespace

import psycopg
import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException
from psycopg.conninfo import conninfo_to_dict

import stackkit
from stackctl.commands import dbt_deps
from stackctl.scaffold import deployment, pipeline, render
from stackkit.dbt import DbtProject, parsing
from stackkit.dbt.command import DbtError
from stackkit.dbt.operators import DbtOperator
from stackkit.fingerprints import fingerprint
from stackops.check.mistakes import mistakes
from stackops.check.parsing import read
from support.dbt import dbt_bin, write_files
from support.installing import commit, run
from support.waiting import wait_until

pytestmark = pytest.mark.long

_numbers = itertools.count()

BY_DAY = "{{ config(materialized='incremental', incremental_strategy='replace_day', unique_key='day') }}"
OF_THE_DAY = "where day = '{{ var('business_day') }}'"
ORDERS = "{{ source('raw', 'orders') }}"
BASE = {
    "dbt_project.yml": "name: shop\nprofile: on_a_laptop\n",
    "macros/replace_day.sql": render("dbt/replace_day.sql"),
    "models/sources.yml": "sources: [{name: raw, schema: public, tables: [{name: orders}]}]",
}
DAILY = {"models/daily.sql": f"{BY_DAY} select day, item, amount from {ORDERS} {OF_THE_DAY}"}
EXISTING = {
    "dbt_project.yml": "name: shop\nprofile: on_a_laptop\nvars: {factor: 1}\nflags: {send_anonymous_usage_stats: true}",
    "profiles.yml": "on_a_laptop: {target: dev, outputs: {dev: {type: duckdb}}}",
    "packages.yml": "packages: [{local: ../common}]",
    "../common/dbt_project.yml": "name: tools\n",
    "../common/macros/cents.sql": "{% macro cents(x) %}{{ x }} * 100 * {{ var('factor') }}{% endmacro %}",
    "../common/models/one.sql": "select 1 as one",
    "seeds/names.csv": "item,name\n1,mug\n2,towel\n",
    "models/sources.yml": """
sources:
  - {name: raw, schema: public, tables: [{name: orders, columns: [{name: item, data_tests: [not_null]}]}]}
""",
    "models/my staging/staged.sql": "select * from " + ORDERS,
    "models/todays.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('staged') }} " + OF_THE_DAY,
    "models/daily.sql": BY_DAY + " select day, item, {{ tools.cents('amount') }} as cents from {{ ref('todays') }}",
    # A folder with the name of a model, whose models that name would select too.
    "models/daily/totals.sql": "{{ config(materialized='table', schema='marts') }}"
    " select name, sum(cents) as cents from {{ ref('daily') }} join {{ ref('names') }} using (item) group by name",
    "models/price_v2.sql": "select one from {{ ref('one') }}",
    "snapshots/history.sql": "{% snapshot history %}{{ config(unique_key='item', strategy='check', check_cols='all') }}"
    " select * from {{ ref('names') }} {% endsnapshot %}",
    "tests/no_debts.sql": "select * from {{ ref('totals') }} where cents < 0",
    "models/models.yml": """
models:
  - {name: price, versions: [{v: 2}]}
  - name: daily
    columns:
      - name: item
        data_tests:
          - unique: {config: {where: "day = '{{ var('business_day') }}'", store_failures: true}}
          - relationships: {arguments: {to: "ref('names')", field: item}}
unit_tests:
  - name: adds_up
    model: totals
    given:
      - {input: "ref('daily')", rows: [{item: 1, cents: 2}, {item: 1, cents: 3}]}
      - {input: "ref('names')", rows: [{item: 1, name: mug}]}
    expect: {rows: [{name: mug, cents: 5}]}
""",
}


@pytest.fixture(autouse=True)
def _dbt(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{dbt_bin()}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))


@pytest.fixture
def production(new_database, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", dsn := new_database(migrated=False))
    query(dsn, "CREATE TABLE orders (day date, item int, amount int)")
    numbers = "generate_series(0, 15) d, generate_series(1, 2) i"
    query(dsn, f"INSERT INTO orders SELECT '2014-03-01'::date + d, i, d + i FROM {numbers}")
    return dsn


@pytest.fixture
def project(tmp_path):
    def write(files, **options):
        write_files(tmp_path / "dbt", BASE | files)
        return DbtProject(tmp_path / "dbt", schema="shop", **options)

    return write


def query(dsn, statement):
    with psycopg.connect(dsn) as connection:
        cursor = connection.execute(statement)
        return sorted(cursor) if cursor.description else None


def dag_of(project, schedule=stackkit.daily):
    with DAG(f"dbt_{next(_numbers)}", **schedule(deadline=None, default_args={"retries": 0})) as dag:
        project.build()
    return dag


def execute(dag, model, day):
    midnight = datetime(2014, 3, day, tzinfo=UTC)
    dag_run = SimpleNamespace(logical_date=midnight, run_after=midnight, run_type="backfill", clear_number=0)
    dag.get_task(f"dbt.{model}").prepare_for_execution().execute({"dag": dag, "dag_run": dag_run})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_a_new_pipeline_passes_on_an_empty_scratch_warehouse(production, new_database, tmp_path, monkeypatch, run_twin):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE_TEST", scratch := new_database(migrated=False))
    deployment.write(tmp_path, pipeline.files(tmp_path, "fresh_dbt", date(2024, 3, 1), dbt=True))
    write_files(tmp_path / "dags/fresh_dbt/dbt", {"tools/script.py": "raise SystemError"})
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "dags")])
    before = contents(tmp_path / "dags")
    folder = read(tmp_path / "dags")
    assert (sorted(folder.dags), folder.findings, mistakes(folder)) == (["fresh_dbt", "fresh_dbt_test"], [], [])
    state, tasks = run_twin(twin := folder.dags["fresh_dbt_test"].dag)
    assert (state, tasks["twin_checks.dbt_tests"]) == ("success", "success")
    assert query(scratch, "TABLE fresh_dbt.weekdays") == [("Wednesday", 1)]
    assert contents(tmp_path / "dags") == before

    monkeypatch.delenv("AIRFLOW_CONN_WAREHOUSE_TEST")
    assert run_twin(twin)[0] == "failed"
    assert query(production, "SELECT 1 FROM pg_namespace WHERE nspname = 'fresh_dbt'") == []


def test_an_existing_project(production, project, tmp_path, run_twin):
    with pytest.raises(DbtError, match="scripts/stack dbt-deps"):
        dag_of(project(EXISTING))
    assert list(dbt_deps.with_packages(tmp_path)) == [tmp_path / "dbt"]
    subprocess.run(["dbt", "deps", "--no-send-anonymous-usage-stats"], cwd=tmp_path / "dbt", check=True)
    dbt_deps.make_portable(tmp_path / "dbt")
    (moved := tmp_path / "moved").mkdir()
    for name in ("dbt", "common"):
        shutil.move(tmp_path / name, moved)

    dag = dag_of(DbtProject(moved / "dbt", schema="shop", variables={"factor": 2}))
    assert {task.step.name: sorted(each[4:] for each in task.upstream_task_ids) for task in dag.tasks} == {
        "test.source.raw.orders": [],
        "staged": ["test.source.raw.orders"],
        "daily": ["staged"],
        "names": [],
        "history": ["names"],
        "test.daily-names": ["daily", "names"],
        "totals": ["daily", "names", "test.daily-names"],
        "tools.one": [],
        "price.v2": ["tools.one"],
    }
    assert sorted(str(path.relative_to(moved / "dbt")) for path in dag.get_task("dbt.daily").code_files) == [
        *("dbt_packages/tools/macros/cents.sql", "dbt_project.yml", "macros/replace_day.sql"),
        *("models/daily.sql", "models/todays.sql"),
    ]
    state, tasks = run_twin(dag)
    assert state == "success", tasks
    assert query(production, "TABLE shop_marts.totals") == [("mug", 1000), ("towel", 1200)]
    assert query(production, "SELECT count(*) FROM shop.history, shop.price_v2") == [(2,)]
    assert not list(tmp_path.rglob(".user.yml"))  # dbt writes it when it reports usage.

    part = dag_of(DbtProject(moved / "dbt", schema="shop", select="daily", exclude="names"))
    assert sorted(part.task_ids) == ["dbt.daily", "dbt.test.daily-names", "dbt.totals"]


def test_a_correction_that_removes_rows_or_the_whole_day(production, project, monkeypatch):
    recorded = []
    monkeypatch.setattr("stackkit.dbt.operators.record", lambda rows: recorded.append(rows))
    dag = dag_of(project(DAILY))
    for day in (1, 2):
        execute(dag, "daily", day)
    for removed in ("item = 2", "true"):
        query(production, f"DELETE FROM orders WHERE day = '2014-03-01' AND {removed}")
        execute(dag, "daily", 1)
        assert query(production, "TABLE shop.daily") == query(
            production, "SELECT * FROM orders WHERE day < '2014-03-03'"
        )
    assert recorded == [2, 2, 1, 0]


def test_a_change_to_a_model_is_other_code_and_a_comment_or_a_test_is_not(tmp_path):
    deployment.write(tmp_path, pipeline.files(tmp_path, "edited_dbt", date(2024, 3, 1), dbt=True))
    folder = tmp_path / "dags/edited_dbt"
    model, tests = (folder / "dbt/models/example" / name for name in ("weekdays.sql", "models.yml"))

    def now():
        dag = runpy.run_path(str(folder / "edited_dbt_dag.py"))["dag"]
        dag.relative_fileloc = "edited_dbt/edited_dbt_dag.py"
        return fingerprint(dag)

    before = now()
    model.write_text("{# Why #}\n" + model.read_text().replace("select ", "select\n    "))
    tests.write_text(tests.read_text().replace("[not_null]", "[not_null, unique]"))
    assert now() == before
    model.write_text(model.read_text().replace("count(*)", "count(*) + 1"))
    assert {name for name, _ in now().items() ^ before.items()} == {"dags/edited_dbt/dbt/models/example/weekdays.sql"}


def test_a_period_of_several_days_is_replaced_whole(production, project):
    between = "where day between '{{ var('business_day') }}' and '{{ var('last_day') }}'"
    dag = dag_of(project({"models/daily.sql": f"{BY_DAY} select * from {ORDERS} {between}"}), stackkit.weekly)
    for _ in range(2):
        execute(dag, "daily", 3)
    assert query(production, "SELECT min(day), max(day), count(*) FROM shop.daily") == [
        (date(2014, 3, 3), date(2014, 3, 9), 14)
    ]


def test_rows_of_another_day_are_refused(production, project):
    dag = dag_of(project({"models/daily.sql": DAILY["models/daily.sql"].replace("day =", "day <=")}))
    for _ in ("as the table is created", "and once it exists"):
        with pytest.raises(AirflowFailException, match="selects rows whose day is not 2014-03-02"):
            execute(dag, "daily", 2)
        execute(dag, "daily", 1)
        assert query(production, "SELECT count(*) FROM shop.daily") == [(2,)]


def test_days_are_cut_in_the_stacks_time_zone(production, project, monkeypatch):
    monkeypatch.setenv("STACK_TIMEZONE", "America/New_York")
    late = "(select timestamptz '2014-03-02 03:00Z' as day) late"
    model = f"{BY_DAY} select * from {late} {OF_THE_DAY.replace('day =', 'day::date =')}"
    execute(dag_of(project({"models/daily.sql": model}, variables={"since": date(2014, 1, 1)})), "daily", 1)
    assert query(production, "SELECT count(*) FROM shop.daily") == [(1,)]


STACKED = {
    "models/lower.sql": "select * from " + ORDERS,
    "models/upper.sql": "select * from {{ ref('lower') }}",
    "models/daily.sql": BY_DAY + " select * from {{ ref('upper') }} " + OF_THE_DAY,
    "models/total.sql": "{{ config(materialized='table') }} select sum(amount) from {{ ref('daily') }}",
}


def test_a_view_that_another_day_has_just_dropped_is_built_again(production, project):
    dag = dag_of(project(STACKED))
    for model, day in (("lower", 1), ("upper", 1), ("lower", 2)):
        execute(dag, model, day)
    assert query(production, "SELECT to_regclass('shop.upper')") == [(None,)]
    execute(dag, "daily", 1)
    assert query(production, "SELECT count(*) FROM shop.daily") == [(2,)]


def test_sixteen_days_at_once_need_no_retry(production, project):
    dag = dag_of(project(STACKED))

    def run_day(day):
        for model in ("lower", "upper", "daily", "total"):
            execute(dag, model, day)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(run_day, range(1, 17)))
    assert query(production, "TABLE shop.daily") == query(production, "TABLE orders")
    assert query(production, "TABLE shop.total") == query(production, "SELECT sum(amount) FROM orders")


def test_a_failed_test_ends_the_task_for_good_and_fails_the_twins_check(production, project):
    failing = project(DAILY | {"tests/small.sql": "select * from {{ ref('daily') }} where amount > 1"})
    with pytest.raises(AirflowFailException, match=r"test\.shop\.small: Got 1 result"):
        execute(dag := dag_of(failing), "daily", 1)
    dag.add_task(failing.test("dbt.all"))
    with pytest.raises(AirflowFailException, match=r"test\.shop\.small"):
        execute(dag, "all", 1)


def test_an_incremental_model_of_the_usual_kind(production, project):
    newer = "{% if is_incremental() %} where day > (select max(day) from {{ this }}) {% endif %}"
    files = {
        f"models/{name}.sql": f"{{{{ config(materialized='incremental'{config}) }}}} select * from {ORDERS} {newer}"
        for name, config in (("usual", ""), ("archive", ", full_refresh=false"))
    }
    with pytest.raises(DbtError, match=r"these incremental models: usual\. Give"):
        dag_of(project(files))
    rebuilding, keeping = (dag_of(project(files, rebuild_incremental=choice)) for choice in (True, False))
    for model in ("usual", "archive"):
        execute(rebuilding, model, 1)
    query(production, "DELETE FROM orders WHERE day = '2014-03-01'")
    for dag, model, rows in ((keeping, "usual", 32), (rebuilding, "usual", 30), (rebuilding, "archive", 32)):
        execute(dag, model, 1)
        assert query(production, f"SELECT count(*) FROM shop.{model}") == [(rows,)]


def test_models_that_would_go_wrong_are_refused(project):
    files = {
        "macros/day.sql": "{% macro of_the_day() %}" + OF_THE_DAY + "{% endmacro %}",
        "models/inlined.sql": "{{ config(materialized='ephemeral') }} select 1 {{ of_the_day() }}",
        "models/a_view.sql": "select * from {{ ref('inlined') }}",
        "models/merged.sql": "{{ config(materialized='incremental', unique_key='day') }}"
        " select 1 {% if is_incremental() %}{{ of_the_day() }}{% endif %}",
        "models/all_days.sql": BY_DAY + " select 1",
        "models/tidy.sql": "{{ config(materialized='incremental', pre_hook='delete from log') }} select 1 "
        + OF_THE_DAY,
        "models/hooked.sql": "{{ config(materialized='incremental', pre_hook='delete from t {{ of_the_day() }}') }}"
        " select 1 " + OF_THE_DAY,
        "snapshots/past.sql": "{% snapshot past %}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
        " select 1 as id {{ of_the_day() }}{% endsnapshot %}",
        "models/fine.sql": "{# var('business_day') #} select 1",
    }
    with pytest.raises(DbtError) as refused:
        dag_of(project(files))
    assert [line.split()[2] for line in str(refused.value).splitlines()] == [
        "a_view",
        "all_days",
        "merged",
        "tidy",
        "past",
    ]


def test_dbt_reads_a_project_once_and_again_after_an_edit(project, tmp_path, monkeypatch):
    dag_of(project(DAILY))
    with monkeypatch.context() as patched:
        patched.setattr(subprocess, "run", None)
        assert dag_of(DbtProject(tmp_path / "dbt", schema="shop")).task_ids == ["dbt.daily"]
    with pytest.raises(DbtError, match="depends on a node named 'typo'"):
        dag_of(project({"models/next.sql": "select * from {{ ref('typo') }}"}))
    assert len(dag_of(project({"models/next.sql": "select * from {{ ref('daily') }}"})).tasks) == 2


def test_a_reading_outlasts_the_import_timeout_and_the_process_that_began_it(project, tmp_path, monkeypatch):
    folder, calls, go = project(DAILY).folder, tmp_path / "calls", tmp_path / "go"
    slow = f'#!/bin/sh\necho >> {calls}\nuntil [ -e {go} ]; do sleep 0.1; done\nexec {dbt_bin()}/dbt "$@"\n'
    write_files(tmp_path, {"bin/dbt": slow})
    (tmp_path / "bin/dbt").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TMPDIR", tempfile.gettempdir())
    importing = f"from stackkit.dbt import DbtProject; DbtProject('{folder}', schema='shop').test()"
    with subprocess.Popen([sys.executable, "-c", importing]) as processor:
        wait_until(calls.exists, "dbt to start", 300)
        processor.kill()

    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("The import timed out."))
    go.touch()
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        steps = parsing.read(folder, "shop", {}, [])
    finally:
        remaining, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert ([step.name for step in steps], calls.read_text(), remaining > 0) == (["daily"], "\n", True)


def test_a_package_from_git_can_be_committed(project, tmp_path):
    write_files(tmp_path / "remote", {"dbt_project.yml": "name: tools\n", "models/one.sql": "select 1 as one"})
    commit(tmp_path / "remote")
    shop = project({"packages.yml": f"packages: [{{git: '{(tmp_path / 'remote').as_uri()}'}}]"})
    subprocess.run(["dbt", "deps", "--no-send-anonymous-usage-stats"], cwd=shop.folder, check=True)
    dbt_deps.make_portable(shop.folder)
    commit(shop.folder)
    assert "dbt_packages/tools/models/one.sql" in run("git", "ls-files", cwd=shop.folder).stdout


@pytest.mark.parametrize("password", ["0012345678", 'it\'s {{ 1 }} "odd": #%\\'])
def test_the_login_reaches_dbt_whole_and_no_log_or_file(production, project, password, tmp_path, monkeypatch):
    server, role = conninfo_to_dict(production), f"builder {next(_numbers)}"
    with psycopg.connect(production) as connection:
        connection.execute(psycopg.sql.SQL(f'CREATE ROLE "{role}" LOGIN SUPERUSER PASSWORD {{}}').format(password))
    fields = {"host": server["host"], "port": int(server["port"]), "schema": server["dbname"], "login": role}
    extra = {"options": "-c work_mem=7MB"}
    connection = fields | {"conn_type": "postgres", "password": password, "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", json.dumps(connection))
    model = "{{ config(materialized='table') }} select current_user::text as who, current_setting('work_mem') as memory"
    logged = []
    log = SimpleNamespace(info=lambda text, *values: logged.append(text % values), warning=logged.append)
    monkeypatch.setattr(DbtOperator, "log", log)
    execute(dag_of(project({"models/me.sql": model})), "me", 1)
    assert query(production, "TABLE shop.me") == [(role, "7MB")]
    assert "OK created" in "\n".join(logged)
    assert password not in "\n".join(logged)
    assert [path for path, content in contents(tmp_path).items() if password.encode() in content] == []


def test_a_stopped_task_stops_its_query(production, project):
    dag = dag_of(project({"models/slow.sql": "{{ config(materialized='table') }} select 1 as one from pg_sleep(600)"}))
    task = dag.get_task("dbt.slow")
    task.prepare_for_execution = lambda: task
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(execute, dag, "slow", 1)
        wait_until(lambda: query(production, sleeping), "the query", 300)
        task.on_kill()
        assert running.exception()
    wait_until(lambda: not query(production, sleeping), "its end")
