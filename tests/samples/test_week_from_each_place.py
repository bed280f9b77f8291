"""The sample `sales` with its files on S3, in a folder and on SFTP, on the real stack."""

from contextlib import contextmanager

import pytest

from support.s3 import connection_in, s3_beside
from support.sales import WRONG_CUSTOMERS
from support.waiting import wait_until
from support.week import rows_in, rows_loaded, week_of_sales

pytestmark = [pytest.mark.long, pytest.mark.disruptive]
ON_SFTP = "/sales/sales_%Y-%m-%d.csv"


@pytest.fixture(scope="module")
def files():
    """By day. Each place takes over the week as the one before it corrected it."""
    return week_of_sales()


@contextmanager
def sales_at(stack, path):
    def declare(text, path):
        declaration.write_text(text)
        query = (
            f"""SELECT strpos(data::jsonb::text, '"path": "{path}"') > 0 AS there FROM serialized_dag"""
            " WHERE dag_id = 'sales' ORDER BY created_at DESC LIMIT 1"
        )
        wait_until(lambda: stack.sql(query, "airflow") == [{"there": "t"}], f"sales to look at {path}")

    declaration = stack.dags / "samples/sales/source.py"
    original = declaration.read_text()
    assert ON_SFTP in original
    try:
        declare(original.replace(ON_SFTP, path), path)
        yield
    finally:
        declare(original, ON_SFTP)


@pytest.fixture(params=["s3", "folder", "sftp"])  # SFTP last, since that is where the sample goes on looking.
def place(request, stack):
    """The folder that `sales` now looks in, and how its partner sends a file."""
    if request.param == "s3":
        with s3_beside(stack) as server, connection_in(stack, "aws_default", server):
            folder = f"s3://{server.bucket}"
            with sales_at(stack, folder + ON_SFTP):
                yield folder + "/sales", lambda name, content: server.put(f"sales/{name}", content)
    elif request.param == "folder":
        local, folder = stack.root / "incoming/sales", "file:///opt/airflow/incoming"
        local.mkdir()
        with sales_at(stack, folder + ON_SFTP):
            yield folder + "/sales", lambda name, content: (local / name).write_bytes(content)
    else:

        def put(name, content):
            stack.exec(
                "sftp", "sh", "-c", 'cat > "$0.part" && mv "$0.part" "$0"', f"/srv/sftp/sales/{name}", stdin=content
            )

        yield "/sales", put


def test_a_week_loads_exactly_and_a_correction_reaches_customers(stack, place, files, request):
    folder, send = place
    days = ("--from", min(files), "--to", max(files))
    for day, content in files.items():
        send(f"sales_{day}.csv", content)

    stack.cli("backfill", "customers", *days, "--upstream", "--rerun")

    assert rows_loaded(stack, files) == rows_in(files)
    assert stack.sql(WRONG_CUSTOMERS) == []
    accepted = {row["file"] for row in stack.sql("SELECT file FROM intake_accepted WHERE source = 'sales'")}
    assert {f"{folder}/sales_{day}.csv" for day in files} <= accepted

    day, customer = min(files), f"NEW-{request.node.callspec.id}"
    files[day] += f"999999,10001,MUG,3,{day} 17:00:00,1.25,{customer},France\n".encode()
    send(f"sales_{day}.csv", files[day])

    revenue = f"SELECT revenue = 3.75 AS exact FROM customers WHERE customer_id = '{customer}'"
    wait_until(lambda: stack.sql(revenue) == [{"exact": "t"}], f"{customer} among the customers", timeout=240)
    stack.wait_for_day("customers", day)
    assert rows_loaded(stack, files) == rows_in(files)
    assert stack.sql(WRONG_CUSTOMERS) == []
