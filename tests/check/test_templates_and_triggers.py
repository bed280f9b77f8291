"""What Airflow loads without a word, and what then fails each run."""

import pytest

from support.checking import check, dag, unchecked

QUERY = 'SQL(task_id="q", conn_id="warehouse", sql={})'.format
MAPPED = 'SQL.partial(task_id="q", conn_id="warehouse"{})'.format
SEARCH = 'plain(None, template_searchpath=[__file__.replace("dags/a.py", "{}")])'.format


@pytest.fixture
def with_sql(dags):
    files = {
        "dags/sql/load.sql": "SELECT '{{ ds }}'",
        "dags/sql/outer.sql": "{% include 'sql/load.sql' %} {% include 'sql/inner.sql' %}",
        "dags/sql/unclosed.sql": "SELECT 1;\nSELECT '{{ ds }'",
        "dags/sql/comment.sql": "SELECT 1 -- See load.sql",
        "include/shared.sql": "SELECT 1",
    }
    for name, text in files.items():
        (file := dags().parent / name).parent.mkdir(exist_ok=True)
        file.write_text(text)
    return lambda body, schedule="plain(None)": dags(a=dag("a", body, schedule))


def render(folder):
    """As a worker does it, with Airflow's own code."""
    from stackops.check.parsing import read

    task = read(folder).dags["a"].dag.get_task("q")
    task.render_template_fields({"ds": "2024-01-01", "params": {"name": "load"}})


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (QUERY('"sql/lode.sql"'), "template 'sql/lode.sql', which is not in dags. Did you mean 'sql/load.sql'?"),
        (QUERY('["sql/load.sql", "load.sql"]'), "template 'load.sql'"),
        (QUERY('"shared.sql"'), "add the file's folder to template_searchpath"),
        (QUERY('"../include/shared.sql"'), "cannot go up with '..'"),
        (QUERY('"sql/outer.sql"'), "template 'sql/inner.sql'"),
        (QUERY('"sql/unclosed.sql"'), "not valid Jinja, in its line 2"),
        (QUERY('"sql/comment.sql"'), "ends with 'SELECT 1 -- See load.sql'"),
        (QUERY('"sql/{{ params.name }}.sql"'), "takes all of it for a template's name"),
        ('BashOperator(task_id="q", bash_command="bash /opt/run.sh")', "end it with a space"),
    ],
)
def test_a_template_that_airflow_cannot_render(with_sql, body, said):
    (finding,) = check(folder := with_sql(body))
    assert (finding.kind, finding.file, finding.task) == ("template", "dags/a.py", "q")
    assert said in str(finding)
    with pytest.raises(Exception, match=r"not found in search path|\.sql|unexpected"):
        render(folder)


@pytest.mark.parametrize(
    "body",
    [
        MAPPED(', sql="gone.sql"') + ".expand(parameters=[{}, {}])",
        MAPPED("") + '.expand(sql=["sql/load.sql", "gone.sql"])',
        MAPPED("") + '.expand(sql=[["sql/load.sql", "gone.sql"]])',
        MAPPED("") + '.expand_kwargs([{"sql": "sql/load.sql"}, {"sql": "gone.sql"}])',
    ],
)
def test_a_missing_template_in_a_mapped_task(with_sql, body):
    (finding,) = check(with_sql(body))
    assert "template 'gone.sql'" in finding.problem


@pytest.mark.parametrize(
    "body",
    [
        QUERY('"sql/load.sql"'),
        QUERY('"shared.sql"'),
        QUERY("\"{% include 'gone.sql' ignore missing %} {% include 'sql/' ~ params.name ~ '.sql' %}\""),
        QUERY("\"SELECT '{1,2}'::int[]\""),
        QUERY("names()"),
        MAPPED("") + '.expand(sql=["shared.sql", "sql/load.sql"])',
        MAPPED("") + ".expand(sql=names())",
        MAPPED("") + ".expand_kwargs(names())",
        'BashOperator(task_id="q", bash_command="bash /opt/run.sh ")',
        'task(lambda name: name, task_id="t")("gone.sql")',
        'task(lambda name: name, task_id="t").expand(name=["gone.sql"])',
        "from airflow.sdk import literal; " + QUERY('literal("{{ gone.sql")'),
    ],
)
def test_no_false_alarm(with_sql, body):
    assert unchecked(with_sql(body, SEARCH("include"))) == ""


def test_a_wrong_searchpath_is_named(with_sql):
    (finding,) = check(with_sql(QUERY('"shared.sql"'), SEARCH("includes")))
    assert "which is not in dags or includes." in finding.problem


def test_a_template_that_a_task_may_write_is_left_open(with_sql, tmp_path, monkeypatch):
    monkeypatch.setenv("STACK_DATA_DIR", str(tmp_path / "data"))
    assert "Whether the template made.sql exists." in unchecked(with_sql(QUERY('"made.sql"'), SEARCH("data/sql")))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("from airflow.triggers.base import BaseTrigger\nclass Own(BaseTrigger): ...\nclass Sub(Own): ...", True),
        ("from airflow.triggers import base\nclass Own(base.BaseEventTrigger): ...", True),
        ("import airflow.triggers.base\nclass Own(airflow.triggers.base.BaseTrigger): ...", True),
        ("from airflow.providers.standard.triggers.file import FileTrigger as File\nclass Own(File): ...", True),
        ("from airflow.timetables.trigger import CronTriggerTimetable\nclass Own(CronTriggerTimetable): ...", False),
        ("class Trigger: ...\nclass Own(Trigger): ...", False),
        ("from airflow.providers.standard.triggers.file import FileTrigger", False),
    ],
)
def test_a_trigger_in_dags_also_if_no_dag_file_imports_it_yet(dags, text, found):
    folder = dags(a=dag("a", "pass"))
    (folder / ".airflowignore").write_text("waiting.py\n")
    (folder / "waiting.py").write_text(text)
    (folder / "test_waiting.py").write_text(text)
    findings = check(folder)
    assert [(each.kind, each.file) for each in findings] == [("trigger", "dags/waiting.py")] * found
    assert all("The trigger Own " in each.problem and "plugins/" in each.fix for each in findings)


def test_a_deadlines_async_callback_in_dags(dags):
    text = """
from airflow.sdk import AsyncCallback, DeadlineAlert, DeadlineReference
async def tell(**_): ...
late = DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, timedelta(hours=1), AsyncCallback(tell))
"""
    (finding,) = check(dags(a=text + dag("a", "pass", "plain(None, deadline=late)")))
    assert (finding.kind, finding.file) == ("trigger", "dags/a.py") and "callback tell" in finding.problem
