"""Sources on S3, in a folder and in a new folder on SFTP, with their twin and commands. These keep to June 2012."""

import pytest

from support.intake import orders_file
from support.s3 import connection_in, s3_beside
from support.waiting import wait_until

DAY, PLACES = "2012-06-01", ("s3", "folder", "sftp")
DAG = """
from airflow.sdk import DAG

import stackkit

PATHS = {paths!r}
COLUMNS = [stackkit.Column("Item", "item"), stackkit.Column("Amount", "amount", "decimal")]

with DAG("three_places", **stackkit.daily(first_day="2099-01-01")) as dag:
    for name, path in PATHS.items():
        source = stackkit.Source(f"from_{{name}}", path, COLUMNS, f"from_{{name}}", partition="day")
        source.wait(f"wait_{{name}}") >> source.load(f"load_{{name}}")


def ran() -> bool:
    return True


stackkit.create_test_dag(dag, [ran])
"""


@pytest.fixture(scope="module")
def three_places(stack):
    tables = "".join(f"CREATE TABLE from_{name} (day date, item text, amount numeric);" for name in PLACES)
    for database in ("warehouse", "warehouse_test"):
        stack.sql(tables, database)
    (stack.root / "incoming/depot").mkdir()
    (stack.root / "incoming/depot").chmod(0o777)
    file = stack.dags / "three_places_dag.py"
    with (
        s3_beside(stack) as server,
        connection_in(stack, "aws_default", server),
        connection_in(stack, "aws_default_test", server),
    ):
        paths = {
            "s3": f"s3://{server.bucket}/s3_%Y-%m-%d.csv",
            "folder": "file:///opt/airflow/incoming/depot/folder_%Y-%m-%d.csv",
            "sftp": "/partner/sftp_%Y-%m-%d.csv",
        }
        file.write_text(DAG.format(paths=paths))
        try:
            stack.pause("three_places", False)
            yield server
        finally:
            file.unlink()
            for dag_id in ("three_places_test", "three_places"):
                stack.api.patch(f"/dags/{dag_id}", {"is_paused": True})


def amounts(stack, name, database="warehouse"):
    return [int(row["amount"]) for row in stack.sql(f"SELECT amount FROM from_{name} ORDER BY 1", database)]


def test_f10_uploads_find_their_places_and_load_and_a_short_one_needs_a_persons_word(stack, three_places, tmp_path):
    files = [tmp_path / f"{name}_{DAY}.csv" for name in PLACES]
    for file in files:
        file.write_bytes(orders_file(1, 2, 3))

    said = stack.cli("upload", *files).stdout

    assert f"stack backfill three_places --from {DAY} --to {DAY}" in said
    assert three_places.keys() == [files[0].name]
    assert stack.finish("three_places", stack.trigger("three_places", DAY)) == "success"
    assert [amounts(stack, name) for name in PLACES] == [[1, 2, 3]] * 3

    three_places.put(files[0].name, orders_file(1))
    wait_until(lambda: stack.periods("three_places", DAY)[0]["status"] == "held", "the day to show as held")
    assert "in the table" in stack.cli("versions", "from_s3", DAY).stdout

    stack.cli("accept", "from_s3", DAY)

    wait_until(lambda: amounts(stack, "s3") == [1], "the short file to load")
    stack.wait_for_day("three_places", DAY)


@pytest.mark.long
def test_a_twin_reads_each_place_and_loads_into_the_scratch_database(stack, three_places, tmp_path):
    files = [tmp_path / f"{name}_2012-06-02.csv" for name in PLACES]
    for file in files:
        file.write_bytes(orders_file(7))
    stack.cli("upload", *files)

    assert stack.finish("three_places_test", stack.trigger("three_places_test", "2012-06-02")) == "success"

    assert [amounts(stack, name, "warehouse_test") for name in PLACES] == [[7]] * 3
    assert not any(7 in amounts(stack, name) for name in PLACES)


def test_f9_the_public_key_is_the_one_that_the_server_lets_in(stack):
    printed = stack.cli("public-key").stdout

    assert printed == stack.exec("sftp", "cat", "/run/sftp/partner.pub").stdout
    assert printed.startswith("ecdsa-sha2-nistp256 ")
