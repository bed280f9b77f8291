"""`stack check`, on DAGs that are wrong on purpose and on some that only look it."""

import json
from datetime import UTC, datetime

import pytest

from stackctl.errors import Problem
from stackctl.main import parser
from stackops.check import drawing, parsing
from stackops.check.mistakes import mistakes
from support.checking import check, command, dag, database, sales
from support.isolation import ROOT


def test_our_own_dags_pass():
    done = command("--json")
    assert done.returncode == 0, done.stdout + done.stderr
    files = list((ROOT / "dags").rglob("*_dag.py"))
    assert len(json.loads(done.stdout)["dags"]) >= len(files) > 0


def test_the_report_names_the_place_and_the_fix_and_nothing_else(dags):
    done = command(dags(a=sales() + 'print("noise")', b=dag("report", 'wait_for("sale")')))
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout == (
        "dags/b.py, DAG report, task wait_for_sale\n"
        "  There is no DAG 'sale'. Did you mean 'sales'?\n"
        "  Fix: Correct the DAG's id.\n\n"
        "1 finding in 2 DAGs.\n"
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        (dag("loop", 'a = EmptyOperator(task_id="a"); a >> EmptyOperator(task_id="b") >> a'), "Cycle"),
        (dag("late", "pass", 'plain("61 * * * *")'), "AirflowTimetableInvalid"),
        (dag("twice", "pass") + dag("twice", "names()"), "A DAG in dags/wrong.py has this id too"),
        (
            "from airflow.timetables.simple import NullTimetable\nclass Own(NullTimetable): pass"
            + dag("own", "pass", "plain(Own())"),
            "cannot serialise",
        ),
    ],
)
def test_a_file_that_does_not_load(dags, text, said):
    (finding,) = check(dags(good=sales(), wrong=text))
    assert (finding.kind, finding.file) == ("import", "dags/wrong.py")
    assert said in finding.problem


def test_an_id_in_two_files_names_both(dags):
    (finding,) = check(dags(one=sales(), two=sales()))
    assert finding.dag == "sales"
    assert "dags/one.py" in str(finding) and "dags/two.py" in str(finding)


def test_no_dags_at_all(dags):
    for folder in (dags(helper=""), dags() / "absent"):
        assert [finding.problem for finding in check(folder)] == ["There are no DAGs here."]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ('sensor("sails")', "There is no DAG 'sails'. Did you mean 'sales'?"),
        ('TriggerDagRunOperator(task_id="start", trigger_dag_id="sale")', "Did you mean 'sales'?"),
        ('wait_for("sales", ["load", "lode"])', "no task 'lode'. Did you mean 'load'?"),
        ('wait_for("sales", "totals")', "Did you mean 'checks.totals'?"),
        ('wait_for("sales", group="check")', "no task group 'check'. Did you mean 'checks'?"),
        ('wait_for("sales", "checks")', "with group=."),
        ('sensor(external_task_id="checks")', "with external_task_group_id=."),
        ('sensor(external_task_ids=["{{ params.task }}", "lode"])', "no task 'lode'"),
        (
            'ExternalTaskSensor.partial(task_id="w", external_dag_id="sale").expand(external_task_id=["a"])',
            "no DAG 'sale'",
        ),
    ],
)
def test_a_link_to_nothing(dags, body, said):
    (finding,) = check(dags(a=sales(), b=dag("report", body)))
    assert (finding.kind, finding.file, finding.dag) == ("link", "dags/b.py", "report")
    assert finding.task and said in finding.problem


DAILY, LINK = 'plain("@daily")', 'wait_for("sales")'
EVERY_DAY = "plain(timedelta(days=1), catchup=True)"


@pytest.mark.parametrize(
    ("upstream", "own", "body", "said"),
    [
        ("plain(timedelta(hours=7))", "daily()", LINK, "sales: The periods of the schedule '7:00:00' cannot be known"),
        ("daily()", "plain(timedelta(hours=7))", LINK, "report: The periods"),
        ('plain(CronPartitionTimetable("@daily", timezone="UTC"))', "daily()", LINK, "its runs are for partitions"),
        ("hourly()", DAILY, LINK, "offset=timedelta(days=-1)"),
        ('daily(days="Mon-Fri")', "daily()", LINK, "gives up after 12 h"),
        ("monthly()", "daily()", LINK, "gives up after 12 h"),
        ("daily()", DAILY, LINK, "offset=timedelta(days=-1), or set timeout=timedelta(hours=26)"),
        ('daily("18:00")', "daily()", LINK, "due 18 h after it starts, but gives up after 12 h"),
        ("daily()", "hourly()", LINK, "offset=timedelta(days=-1)"),
        ("weekly()", "daily()", LINK, "gives up after 12 h"),
        ("daily(end_date=datetime(2024, 6, 1))", "daily()", LINK, "end_date, 2024-06-01"),
        (DAILY, 'plain("0 2 * * *")', "sensor()", "execution_delta=timedelta(minutes=120)"),
        (DAILY, 'plain("0 2 * * *")', "sensor(execution_delta=timedelta(hours=-2))", "(minutes=120)"),
        (DAILY, DAILY, "sensor(execution_date_fn=lambda at: [at, at.add(hours=1)])", "01:00 UTC, but"),
        (DAILY, DAILY, "sensor(execution_date_fn=lambda at: (at, at))", "gives a tuple"),
        (DAILY, "plain(None)", "sensor(execution_date_fn=lambda at: (at,))", "gives a tuple"),
        ('plain("0 0 * * 1-5")', DAILY, "sensor()", "no such logical date"),
        (DAILY, 'plain("0 2 * * *")', "sensor(soft_fail=True)", "no such logical date"),
        (DAILY, 'plain("@daily", "Europe/London")', "sensor()", "23:00 UTC, but"),  # Only in summer.
        ("daily()", DAILY, "sensor(timeout=3600)", "gives up after 1 h"),
        ('plain("@daily", end_date=datetime(2024, 6, 1))', DAILY, "sensor()", "end_date"),
        ("plain(timedelta(days=1))", DAILY, "sensor()", "depend on when it began"),
        (EVERY_DAY, 'plain("0 2 * * *")', "sensor()", "(minutes=120)"),
        ('plain([Asset("orders")])', DAILY, "sensor()", "started by assets"),
    ],
)
def test_schedules_that_never_meet(dags, upstream, own, body, said):
    (finding,) = check(dags(a=sales(upstream), b=dag("report", body, own)))
    assert (finding.kind, finding.dag) == ("schedule", "report")
    assert said in str(finding)


@pytest.mark.parametrize(
    ("upstream", "own", "body"),
    [
        ("daily()", "daily()", 'wait_for("sales", ["load", "checks.totals"])'),
        ('daily("06:00")', "daily()", 'wait_for("sales", group="checks")'),
        ("hourly()", "daily()", LINK),
        ("daily()", 'daily(days="Mon-Fri", holidays=["2030-12-25"])', LINK),
        ("daily()", "monthly()", LINK),
        ("daily()", 'plain("@monthly")', LINK),
        ("daily()", 'plain("0 6 * * 1-5")', 'wait_for("sales", offset=timedelta(days=-1))'),
        ("daily()", "weekly()", LINK),
        ("plain(None)", DAILY, LINK),
        ("daily()", "plain(None)", LINK),
        ("daily(end_date=datetime(2024, 6, 1))", "daily(end_date=datetime(2024, 6, 1))", LINK),
        # The fixes that the findings name.
        ("daily()", DAILY, 'wait_for("sales", offset=timedelta(days=-1))'),
        ("daily()", DAILY, 'wait_for("sales", timeout=timedelta(hours=26))'),
        ("daily()", "hourly()", 'wait_for("sales", offset=timedelta(days=-1))'),
        (DAILY, 'plain("0 2 * * *")', "sensor(execution_delta=timedelta(minutes=120))"),
        (DAILY, 'plain("@hourly")', 'sensor(execution_date_fn=lambda at: at.start_of("day"))'),
        ("hourly()", "daily()", "sensor(execution_date_fn=lambda at: [at.add(hours=n) for n in range(24)])"),
        ('plain("30 2 * * *", "Europe/Berlin")', 'plain("30 2 * * *", "Europe/Berlin")', "sensor()"),
        (EVERY_DAY, DAILY, "sensor()"),
        # Meant for some days only.
        ('plain("0 0 * * 1-5")', DAILY, "sensor(soft_fail=True)"),
        ('plain("0 0 * * 1-5")', DAILY, "on_weekdays() >> sensor()"),
        # Only a run can tell.
        (DAILY, 'plain("0 2 * * *")', "sensor(execution_date_fn=lambda at, dag_run: dag_run.conf['at'])"),
        ("daily()", "daily()", 'sensor("{{ params.upstream }}")'),
        ("daily()", "daily()", 'sensor(external_task_id="{{ params.task }}")'),
        ("daily()", "daily()", "sensor(external_task_ids=names())"),
        (
            DAILY,
            'plain("0 2 * * *")',
            'ExternalTaskSensor.partial(task_id="w", external_dag_id="sales")'
            ".expand(execution_delta=[timedelta(hours=2)])",
        ),
    ],
)
def test_no_false_alarm(dags, upstream, own, body):
    assert check(dags(a=sales(upstream), b=dag("report", body, own))) == []


def test_twins_add_no_finding(dags):
    twin = "create_test_dag(report)"
    folder = parsing.read(dags(a=sales(), b=dag("report", LINK) + twin))
    assert "report_test" in folder.dags
    assert mistakes(folder) == []
    assert [each.dag for each in check(dags(b=dag("report", 'wait_for("sale")') + twin))] == ["report"]


YESTERDAY = "offset=timedelta(days=-1)"


@pytest.mark.parametrize(
    ("text", "circle"),
    [
        (dag("a", 'wait_for("a")'), "a"),
        (dag("a", 'sensor("b")') + dag("b", 'sensor("a")'), "ab"),
        (dag("a", 'wait_for("b")', "{}") + dag("b", 'wait_for("a")', "{}"), "ab"),
        (
            dag("a", 'wait_for("b")') + dag("b", 'sensor("c")') + dag("c", 'wait_for("a")') + dag("d", 'wait_for("a")'),
            "abc",
        ),
        (dag("a", 'wait_for("b")') + dag("b", 'wait_for("a", timeout=10**6)', "hourly()"), "ab"),
        (
            dag("a", 'sensor("b", execution_delta=timedelta(days=-1))') + dag("b", f'wait_for("a", {YESTERDAY})'),
            "ab",
        ),
        (dag("a", f'wait_for("a", {YESTERDAY})'), ""),
        (dag("a", f'wait_for("a", {YESTERDAY})', "monthly()"), ""),
        (dag("a", 'wait_for("a", window="month")'), ""),
        (dag("a", 'wait_for("b", window="all")') + dag("b", 'wait_for("a", window=timedelta(days=7))'), "ab"),
        (dag("a", f'wait_for("a", {YESTERDAY})', 'daily(days="Mon-Fri")'), ""),
        (dag("a", 'sensor("a", execution_delta=timedelta(days=1))'), ""),
        (dag("a", 'sensor("a", execution_date_fn=lambda at: at.subtract(days=1))'), ""),
        (dag("a", 'wait_for("b")') + dag("b", f'wait_for("a", {YESTERDAY})', "hourly()"), ""),
        (dag("a", 'wait_for("b"), wait_for("c")') + dag("b", 'wait_for("c")') + dag("c", "pass"), ""),
    ],
)
def test_cycles_are_reported_once_unless_they_lead_into_the_past(dags, text, circle):
    findings = check(dags(all=text))
    assert [finding.kind for finding in findings] == ["cycle"] * bool(circle)
    for name, upstream in zip(circle, circle[1:] + circle[:1], strict=True):
        assert f"{name} waits for {upstream}" in findings[0].problem


@pytest.mark.parametrize("body", [LINK, "sensor()"])
def test_d8_a_cron_that_never_fires_stops_no_check(dags, body):
    never = 'plain("0 0 31 2 *")'
    text = sales(never) + dag("report", body) + dag("idle", body, never) + dag("wrong", 'wait_for("sale")')
    assert [finding.dag for finding in check(dags(all=text), database())] == ["wrong"]


def test_w5_a_stock_sensor_on_the_day_before_the_first(dags):
    folder = dags(a=dag("a", 'sensor("a", execution_delta=timedelta(days=1))', 'plain("@daily", catchup=True)'))
    (finding,) = check(folder, database())
    assert "waits for a at 2023-12-31 00:00 UTC, which is before that DAG's first run" in finding.problem
    assert check(folder, database(succeeded=["a"])) == []


@pytest.mark.parametrize(
    ("own", "body", "awaits"),
    [
        ('daily(first_day="2026-01-20")', LINK, "2026-01-20"),
        ('monthly(first_day="2025-12-01")', LINK, "2025-12-31"),
        # These are left out.
        ('monthly(first_day="2026-01-01")', LINK, None),
        ('daily(first_day="2026-01-22")', f'wait_for("sales", {YESTERDAY})', None),
        ('daily(first_day="2026-01-22")', f'wait_for("report", {YESTERDAY})', None),
    ],
)
def test_w5_a_link_to_an_upstream_that_began_on_the_22nd(dags, own, body, awaits):
    folder = dags(a=sales('daily(first_day="2026-01-22")'), b=dag("report", body, own))
    expected = [f"The first run waits for sales {awaits}, which is before that DAG's first run."] * bool(awaits)
    assert [finding.problem for finding in check(folder, database())] == expected
    assert check(folder, database(first_runs={"sales": datetime(2025, 12, 1, tzinfo=UTC)})) == []


@pytest.mark.parametrize(
    ("name", "table", "said"),
    [("shop", "other", "Two sources are named shop"), ("web", "sales", "both replace the rows"), ("web", "other", "")],
)
def test_f7_two_sources_with_one_name_or_table(dags, name, table, said):
    source = 'Source("{}", "/{}_%Y-%m-%d.csv", [Column("A", "a")], table="{}", partition="day").wait()'.format
    findings = check(dags(a=dag("a", source("shop", "a", "sales")), b=dag("b", source(name, "b", table))))
    assert [(each.kind, said in each.problem) for each in findings] == [("source", True)] * bool(said)


def test_w6_a_pool_that_does_not_exist(dags):
    folder = dags(a=dag("a", 'EmptyOperator(task_id="x", pool="warehose"), names.override(pool="warehose")()'))
    (finding,) = check(folder, database(["default_pool", "warehouse"]))
    assert (finding.kind, finding.task) == ("pool", "x")
    assert "no pool 'warehose'" in finding.problem and "Did you mean 'warehouse'?" in finding.problem
    assert check(folder, database(["warehose"])) == check(folder) == []


@pytest.mark.slow
def test_imports_only_fails_for_a_file_that_does_not_load_and_for_nothing_else(dags):
    folder = dags(a=sales(), again=sales(), b=dag("report", 'wait_for("sale")'))
    assert command(folder, "--imports-only").returncode == 0
    done = command(dags(broken="import no_such_module"), "--imports-only")
    assert done.returncode == 1
    assert "dags/broken.py" in done.stdout and "1 finding " in done.stdout


def test_the_graph_keeps_names_as_text(dags):
    body = """wait_for("sales"), sensor('x"]<b>'), """
    body += 'TriggerDagRunOperator(task_id="t", trigger_dag_id="__a_b__")'
    folder = parsing.read(dags(a=sales() + dag("end", body) + dag("__a_b__", "pass")))
    assert drawing.mermaid(folder).split("\n    ") == [
        "flowchart LR",
        'n0["#95;#95;a_b#95;#95;"]',
        'n1["end"]',
        'n2["sales"]',
        'n3["x#34;#93;#60;b#62; (missing)"]',
        "n2 --> n1",
        "n3 --> n1",
        "n1 -. triggers .-> n0",
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--image", "sales"], "go together"),
        (["-o", "sales.svg"], "go together"),
        (["--image", "sales", "-o", "sales.pdf"], "End its name in .svg or .png"),
    ],
)
def test_the_command_refuses_unclear_options_before_it_starts_anything(options, said):
    args = parser().parse_args(["check", *options])
    with pytest.raises(Problem, match=said):
        args.run(args, None)
