"""From YAML and SQL to tasks and edges, and the mistakes that are refused on the way."""

import pytest

from samples.marts.catalog import CatalogError, load_catalog


@pytest.fixture
def catalog(tmp_path):
    def load(tables, **queries):
        (tmp_path / "tables").mkdir()
        for name, query in queries.items():
            (tmp_path / f"tables/{name}.sql").write_text(query)
        (tmp_path / "tables.yml").write_text(f"sources: {{sales: sales, ref.rates: null}}\ntables: {tables}")
        return {table.name: table for table in load_catalog(tmp_path / "tables.yml")}

    return load


@pytest.mark.parametrize(
    ("query", "tables", "dags"),
    [
        ("SELECT x FROM MARTS.A JOIN public.sales USING (x);", ["a"], ["sales"]),
        ('SELECT x FROM "marts"."a" WHERE day = %(day)s AND x LIKE \'C%\'', ["a"], []),
        ("WITH sales AS (SELECT x FROM marts.a) SELECT x FROM sales", ["a"], []),
        ("WITH sales AS (SELECT x FROM sales) SELECT x FROM sales", [], ["sales"]),
        ("WITH RECURSIVE r AS (SELECT 1 x UNION SELECT x FROM r) SELECT x FROM r", [], []),
        ("SELECT x FROM ref.rates WHERE x IN (SELECT x FROM marts.a)", ["a"], []),
        ("SELECT x FROM sales UNION ALL SELECT x FROM marts.a", ["a"], ["sales"]),
        ("SELECT x FROM sales, LATERAL (SELECT y FROM marts.a) a", ["a"], ["sales"]),
        ("SELECT x FROM (sales JOIN marts.a USING (x))", ["a"], ["sales"]),
        ("SELECT 'FROM sales' AS x FROM generate_series(1, 3) -- JOIN marts.a", [], []),
    ],
)
def test_dependencies_come_from_the_sql(catalog, query, tables, dags):
    b = catalog("[{name: b}, {name: a}]", a="SELECT 1 AS x", b=query)["b"]
    assert (b.after_tables, b.after_dags) == (tables, dags)


@pytest.mark.parametrize("query", ["SELECT x FROM some_view", "SELECT ((( x"])
def test_depends_on_replaces_them(catalog, query):
    tables = catalog("[{name: b, depends_on: [marts.a, sales]}, {name: a}]", a="SELECT 1 AS x", b=query)
    assert list(tables) == ["a", "b"]
    assert (tables["b"].after_tables, tables["b"].after_dags) == (["a"], ["sales"])


@pytest.mark.parametrize(
    ("tables", "query", "message"),
    [
        ("[{name: a}, {name: b}]", "SELECT x FROM marts.b", r"tables.yml: .*cycle.*a reads b"),
        ("[{name: a}]", "SELECT x FROM marts.a", r"tables.yml: .*cycle.*a reads a"),
        (
            "[{name: a}]",
            "SELECT x FROM salse",
            r"a.sql: table 'a' .*unknown table 'salse'. Did you mean 'sales'",
        ),
        ("[{name: a}, {name: b}]", "SELECT x FROM b", r"a.sql: .*Did you mean 'marts.b'"),
        ("[{name: a, depends_on: [nope]}]", "SELECT 1 AS x", r"tables.yml: table 'a' .*'nope'"),
        ("[{name: a, check: []}]", "", r"tables.yml: table 'a' .*key 'check'. Did you mean 'checks'"),
        ("[{nmae: a}]", "", r"tables.yml: table number 1 .*Did you mean 'name'"),
        ("[{name: a}]\nsource: {}", "", r"tables.yml .*Did you mean 'sources'"),
        ("[{name: a, checks: x > 0}]", "", r"table 'a': `checks` must be a list"),
        ("[{name: a, checks: [1]}]", "", r"table 'a': each item of `checks`"),
        ("[{name: a}, {name: a}]", "", r"table 'a' is listed twice"),
        ("[{name: ../a}]", "", r"table '../a' needs a `name`"),
        ("[a]", "", r"table number 1 must be a mapping"),
        ("[]", "", r"tables.yml lists no tables"),
        ("[{name: a", "", r"tables.yml is not valid YAML"),
        ("[{name: c}]", "", r"c.sql: table 'c' has no query"),
        ("[{name: a}]", "", r"a.sql: table 'a': it must be one SELECT"),
        ("[{name: a}]", "SELECT 1 AS x; SELECT 2 AS x", r"one SELECT"),
        ("[{name: a}]", "DELETE FROM sales", r"one SELECT"),
        ("[{name: a}]", "SELECT x\nFROM (((", r"a.sql: table 'a'.*line 2.*depends_on"),
        ("[{name: a}]", "SELECT 'x", r"a.sql: table 'a'.*cannot be parsed"),
        ("[{name: a}]", "SELECT sales.* FROM sales", r"sales.\* has no name"),
        ("[{name: a}]", "SELECT count(*) FROM sales", r"COUNT\(\*\) has no name"),
        ("[{name: a}]", "SELECT sale_date AS day FROM sales", r"day is added for you"),
    ],
)
def test_a_mistake_names_the_file_and_the_table(catalog, tables, query, message):
    with pytest.raises(CatalogError, match=message):
        catalog(tables, a=query, b="SELECT x FROM marts.a")


def test_groups_wait_for_what_they_read_and_nothing_else():
    from samples.marts.marts_dag import dag

    groups = [name for name in dag.task_group.children if name != "wait_for_sales"]
    assert {name: dag.get_task(f"{name}.exists").upstream_task_ids for name in groups} == {
        "invoices": {"wait_for_sales"},
        "product_sales": {"wait_for_sales"},
        "country_sales": {"invoices.check"},
        "daily_summary": {"country_sales.check", "product_sales.check"},
    }
