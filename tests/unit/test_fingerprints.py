"""Which files count as a DAG's code, and which edits to them."""

import json
import os
import tempfile
from textwrap import dedent
from types import SimpleNamespace

import pytest

from stackkit import fingerprints
from stackkit.fingerprints import cache

DAG_FILE = "dags/shop/shop_dag.py"
HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"
NOTEBOOK = "# Databricks notebook source\n"
CELL = "\n# COMMAND ----------\n"
FILES = {
    "dags/shop/sql/a.sql": "SELECT 1",
    "dags/shop/sql/b.sql": "SELECT 2",
    "dags/shop/rates.csv": "a,b",
    "dags/shop/README.md": "Words",
    "dags/shop/migrations/1.sql": "CREATE TABLE t ()",
    "dags/shop/shop_twin_dag.py": "import shop.shop_dag",
    "dags/other/sql/a.sql": "SELECT 3",
    "include/shared.sql": "SELECT 4",
    "include/data/orders_2026-03-01.csv": "a,b",
    "include/data/orders_2026-03-01.json": "[]",
    "include/data/rules.json": "[]",
}
A, B = "dags/shop/sql/a.sql", "dags/shop/sql/b.sql"


@pytest.fixture
def take(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def take(files, tasks=(), root=tmp_path):
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(dedent(text), encoding="utf-8")
        monkeypatch.setenv("AIRFLOW__CORE__PLUGINS_FOLDER", str(root / "plugins"))
        dag = SimpleNamespace(fileloc=str(root / DAG_FILE), relative_fileloc="shop/shop_dag.py", tasks=tasks)
        return fingerprints.fingerprint(dag)

    return take


@pytest.mark.parametrize(
    ("code", "used"),
    [
        ("print((HERE / 'README.md').read_text(), HERE.name)", []),
        ("(HERE / 'sql' / 'a.sql').read_text()", [A]),
        ("open(os.path.join(os.path.dirname(__file__), 'sql', 'a.sql'))", [A]),
        ("open('/opt/airflow/dags/shop/sql/a.sql')", [A]),
        ("open(f'{os.environ[HOME]}/include/shared.sql')", ["include/shared.sql"]),
        ("open(HERE.parents[1] / 'include/shared.sql')", ["include/shared.sql"]),
        ("open(HERE / '../other/sql/a.sql')", ["dags/other/sql/a.sql"]),
        ("Query(sql='sql/a.sql')", [A]),
        ("DAG(template_searchpath=[HERE / 'sql']); Query(sql='b.sql')", [B]),
        ("Query(sql='shared.sql')", ["include/shared.sql"]),
        ("Query(sql='sql/{{ params.name }}.sql')", [A, B]),
        ("Bash(f'psql -f {HERE}/sql/a.sql --quiet')", [A]),
        ("def run(name, **values): open(HERE / f'sql/{name}.sql')\nrun('a', day=1)", [A]),
        ("def run(name='b'): open(HERE / 'sql' / (name + '.sql'))\nrun()", [B]),
        ("def run(name): open(HERE / f'sql/{name}.sql')\nrun('a'); map(run, names)", [A, B]),
        ("def run(name): open(HERE / f'sql/{name}.sql')\nrun('a'); run(**more)", [A, B]),
        ("def run(name): open(HERE / f'sql/{name}.sql'); run(name + more)\nrun('a')", [A, B]),
        ("def run(*files): return files\nrun(HERE / 'sql/a.sql')", [A]),
        ("for name in ('b', 'c'): open(HERE / f'sql/{name}.sql')", [B]),
        ("names = ['a']; names.append(x)\nfor name in names: open(HERE / f'sql/{name}.sql')", [A, B]),
        ("for file in (HERE / 'sql').glob('*.sql'): file.read_text()", [A, B]),
        ("for file in (HERE / 'sql').iterdir(): file.read_text()", [A, B]),
        ("open(HERE / 'sql/{}.sql'.format(name))", [A, B]),
        ("open(HERE / ('sql/%s.sql' % name))", [A, B]),
        ("class Job:\n folder = HERE / 'sql'\n def run(self): open(self.folder / self.name)", [A, B]),
        ("Runner(HERE)", [A, B]),
        ("open(f'/opt/airflow/include/data/orders_{day}.csv'); output_path('orders_2026-03-01.csv')", []),
        ("Runner('/opt/airflow/include/data')", ["include/data/rules.json"]),
        ("open(Path(os.environ['AIRFLOW_HOME'], 'include', name))", ["include/shared.sql", "include/data/rules.json"]),
        ("open(Path(conf.get('core', 'dags_folder'), 'shop/sql', name))", [A, B]),
        ("tell(f'{url}/dags/{dag_id}', f'{url}/include'); write(f'{folder}/{day}.csv')", []),
        ("open(HERE / 'rates.csv')", ["dags/shop/rates.csv"]),
        ("open(HERE / 'gone.sql'); open('\\0.sql'); open('" + "x" * 300 + ".sql')", []),
    ],
)
def test_the_files_that_code_reads_count_and_no_others(take, code, used):
    assert set(take(FILES | {DAG_FILE: HERE + code})) == {DAG_FILE, *used}


def test_code_that_is_too_deep_to_follow_counts_with_its_whole_folder(take):
    assert set(take(FILES | {DAG_FILE: "a" + " >> a" * 2000})) > {DAG_FILE, A, B}


def test_helpers_count_through_any_import_but_installed_packages_do_not(take):
    helpers = {
        "dags/shop/first.py": "from . import second\ndef late():\n    import company.rules",
        "dags/shop/second.py": "from local_settings import X\nfrom shop.first import *",
        "plugins/company/__init__.py": "from include.tools import y",
        "plugins/company/rules.py": "import importlib\nimportlib.import_module('shop.by_name')",
        "dags/shop/by_name.py": HERE + "sys.path.insert(0, str(HERE / 'lib'))\nimport vendored",
        "dags/shop/lib/vendored.py": "Bash('python /opt/airflow/dags/shop/script.py')",
        "dags/shop/script.py": "from shop.broken import z",
        "dags/shop/broken.py": "def (",
        "config/local_settings.py": "X = 1",
        "include/tools.py": "y = 1",
    }
    unused = {"dags/shop/__init__.py": '"""Only words."""', "dags/shop/lib/idle.py": "x = 1"}
    dag = {DAG_FILE: "import json, stackkit, yaml\nfrom shop import first"}
    assert set(take(FILES | helpers | unused | dag)) == {DAG_FILE, *helpers}


@pytest.mark.parametrize(
    ("code", "used"),
    [
        ("from shop.queries import first\nfirst()", [A]),
        ("import shop.queries\nshop.queries.second()", [B]),
        ("from shop import queries as q\nq.read('b')", [B]),
        ("from shop.queries import *\nopen(SQL / 'a.sql')", [A]),
        ("from shop import queries\ngetattr(queries, name)()", [A, B]),
    ],
)
def test_of_a_shared_helpers_queries_only_those_count_that_this_dag_asks_for(take, code, used):
    helper = HERE + dedent("""
        SQL = HERE / "sql"
        def read(name): return (SQL / f"{name}.sql").read_text()
        def first(): return read("a")
        def second(): return read("b")
    """)
    found = take(FILES | {"dags/shop/queries.py": helper, DAG_FILE: code})
    assert set(found) == {DAG_FILE, "dags/shop/queries.py", *used}


def test_files_that_templates_and_yaml_name_count(take):
    files = {
        DAG_FILE: HERE + "load(HERE / 'steps.yml')",
        "dags/shop/steps.yml": "steps:\n  - sql/a.sql\n  # - sql/b.sql",
        A: "{% include 'shared.sql' %}  -- Unlike b.sql",
    }
    assert set(take(FILES | files)) == {*files, "include/shared.sql"}


DBT = {
    DAG_FILE: HERE + "Project(HERE / 'dbt')",
    "dags/shop/dbt/dbt_project.yml": "name: shop",
    "dags/shop/dbt/models/one.sql": "select 1",
    "dags/shop/dbt/models/two.sql": "select 2",
    "dags/shop/dbt/seeds/rates.csv": "a,b",
}


def test_a_dbt_project_counts_without_its_output_and_tests(take):
    others = {f"dags/shop/dbt/{folder}/x.sql": "select 1" for folder in ("target", "tests", "dbt_packages")}
    assert set(take(DBT | others)) == set(DBT)


def test_tasks_that_know_their_part_of_a_dbt_project_are_believed(take, tmp_path):
    names = ["dags/shop/dbt/dbt_project.yml", "dags/shop/dbt/models/one.sql"]
    task = SimpleNamespace(code_files=[tmp_path / name for name in names], code_settings='{"schema": "a"}')
    before = take(DBT, [task])
    assert set(before) == {DAG_FILE, *names, "dags/shop/dbt/*.yml"}
    task.code_settings = '{"schema": "b"}'
    assert [name for name, found in take({}, [task]).items() if found != before[name]] == ["dags/shop/dbt/*.yml"]


def ipynb(code, words, output):
    cells = [{"cell_type": "markdown", "source": [words]}, {"cell_type": "code", "source": [code], "outputs": [output]}]
    return json.dumps({"cells": cells})


SAME = [
    ("py", "x = {'a':1,'b':(2)}", '"""Words."""\n# More.\nx = {\n    "a": 1,\n    u"b": 2,\n}\n'),
    ("py", "def f():\n    pass", 'def f():\n    """Words."""'),
    ("py", "import b, a\nfrom c import y, x", "import a\nimport b\n\nfrom c import x\nfrom c import y"),
    ("py", "x = f'a{b!r:>{w}}' 'c'; y = 0XFF", 'x = f"a{b!r:>{w}}c"\ny = 0xff'),
    ("py", "DAG('a', tags=['x'], doc_md='One')", "DAG('a', description='Words', doc_md='Two')"),
    ("py", "run('select a from t')", 'run("""\n    SELECT a  -- Why.\n    FROM t\n""")'),
    ("py", "run(f'select a from {t} where b')", 'run(f"""SELECT a\nFROM {t}\nWHERE b""")'),
    (
        "sql",
        "select sum(a),b from t where c>=%(day)s;",
        "-- It's\nSELECT SUM (a), b /* x */\nFROM t WHERE c >= %(day)s",
    ),
    ("sql", "select a::DATE, '{{ds}}' from {{ref('t')}}", "{# Why #}select a::date,'{{ ds }}' from {{ ref(\"t\") }}"),
    ("sql", "select E'it\\'s', 'it''s' , 1", "select E'it\\'s','it''s',1 -- one"),
    ("yml", "a: [x, 1]\nb: {c: d}", "---\n# Why.\na:\n  - 'x'\n  - 1\nb:\n  c: \"d\""),
    ("json", '{"a":[1.50]}', '{\n  "a": [1.50]\n}'),
    ("py", f"{NOTEBOOK}x=1{CELL}# MAGIC %md One", f"{NOTEBOOK}# Why.\nx = 1{CELL}# MAGIC %md\n# MAGIC Two"),
    ("py", f"{NOTEBOOK}# MAGIC %sql select 1", f"{NOTEBOOK}# MAGIC %sql\n# MAGIC SELECT\n# MAGIC   1"),
    ("ipynb", ipynb("x=1", "One", "1"), ipynb("x = 1", "Two", "2")),
]
DIFFERENT = [
    ("py", "x = 1", "x = 1.0"),
    ("py", "x = 1", "x = '1'"),
    ("py", "x = 'a b'", "x = 'a  b'"),
    ("py", "x = f'{a}{b}'", "x = f'{b}{a}'"),
    ("py", "x = f'{a}{{0}}'", "x = f'{{0}}{a}'"),
    ("py", "x = y[1:]", "x = y[:1]"),
    ("py", "if a:\n    b()\n    c()", "if a:\n    b()\nc()"),
    ("py", "from a import x\nfrom b import x", "from b import x\nfrom a import x"),
    ("py", "Row(description='a')", "Row(description='b')"),
    ("py", "x = 'Select one from the list'", "x = 'Select one FROM the list'"),
    ("py", "run(\"select a from t where b = 'x y'\")", "run(\"select a from t where b = 'x  y'\")"),
    ("py", 'run("select a from t where b = \'x " + c)', 'run("select a from t where b = \'x" + c)'),
    ("sql", "select 'a -- b'", "select 'a -- c'"),
    ("sql", "select 'select'", "select 'SELECT'"),
    ("sql", 'select "Order"', 'select "order"'),
    ("sql", "select 1 as Total", "select 1 as total"),
    ("sql", "select $x$ a  b $x$", "select $x$ a b $x$"),
    ("sql", "select 'it\\'s -- a'", "select 'it\\'s -- b'"),
    ("sql", "select 'c:\\', ' -- a'", "select 'c:\\', ' -- b'"),
    ("sql", "/* /* */ it's */ select ' -- a'", "/* /* */ it's */ select ' -- b'"),
    ("sql", "select /*+ broadcast(a) */ 1", "select /*+ broadcast(b) */ 1"),
    ("sql", "select 1 -- a\n+ 2", "select 1 -- a + 2"),
    ("sql", "select * from t_{{ x }}", "select * from t_ {{ x }}"),
    ("sql", "select {{ Date }}", "select {{ date }}"),
    ("sql", "-- {{ config(a=1) }}\nselect 1", "-- {{ config(a=2) }}\nselect 1"),
    ("yml", "a: 1", "a: '1'"),
    ("yml", "description: a", "description: b"),
    ("yml", "a: [", "b: ["),
    ("json", "0.10000000000000000001", "0.1"),
    ("py", f"{NOTEBOOK}# MAGIC %sql select 1", f"{NOTEBOOK}# MAGIC %sql select 2"),
    ("py", f"{NOTEBOOK}# MAGIC %run ./a", f"{NOTEBOOK}# MAGIC %run ./b"),
    (
        "sql",
        "-- Databricks notebook source\n-- MAGIC %python a()",
        "-- Databricks notebook source\n-- MAGIC %python b()",
    ),
    ("ipynb", ipynb("x = 1", "", ""), ipynb("x = 2", "", "")),
    ("csv", "a,b", "a, b"),
]


def digest(take, suffix, text):
    name = f"dags/shop/file.{suffix}"
    return take({DAG_FILE: HERE + f"run(HERE / 'file.{suffix}')", name: text})[name]


@pytest.mark.parametrize(("suffix", "before", "after"), SAME)
def test_comments_and_formatting_do_not_count(take, suffix, before, after):
    assert digest(take, suffix, before) == digest(take, suffix, after)


@pytest.mark.parametrize(("suffix", "before", "after"), DIFFERENT)
def test_what_can_change_a_result_counts(take, suffix, before, after):
    assert digest(take, suffix, before) != digest(take, suffix, after)


def test_digests_never_change(take):
    """They are stored: another value here, under another Python or release, would call all history outdated."""
    found = [digest(take, suffix, before) for suffix, before, _ in SAME]
    assert "".join(each[:4] for each in found) == "12ab915d0a4a217c96576e12985a5e450563a631224abe037f6924227f69"


def test_where_the_deployment_is_does_not_count(take, tmp_path):
    files = FILES | {DAG_FILE: HERE + "Runner(HERE)"}
    assert take(files, root=tmp_path / "dags" / "one") == take(files, root=tmp_path / "two [2]")


def test_a_kept_fingerprint_serves_until_a_file_is_edited_added_or_deleted(take, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_NS", 0)
    first = take(FILES | {DAG_FILE: HERE + "import late\nRunner(HERE / 'sql')"})
    with monkeypatch.context() as patch:
        patch.delattr(fingerprints, "files_used")
        assert take({}) == first
    os.utime(tmp_path / A, (1, 1))
    take({})
    assert take({A: "SELECT 9"})[A] != first[A]
    os.utime(tmp_path / "dags/shop/sql", (1, 1))
    take({})
    assert "dags/shop/sql/c.sql" in take({"dags/shop/sql/c.sql": "SELECT 5"})
    assert "plugins/late.py" in take({"plugins/late.py": "x = 1"})
    (tmp_path / B).unlink()
    assert B not in take({})


def test_a_kept_fingerprint_ends_when_a_module_appears_in_folders_that_were_not_there(take, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_NS", 0)
    take({DAG_FILE: "import tools.deep.late"})
    take({"plugins/tools/deep/other.py": "x = 1"})
    assert "plugins/tools/deep/late.py" in take({"plugins/tools/deep/late.py": "x = 1"})
