"""`scripts/stack samples remove` takes out what is made up, and nothing else."""

import argparse
import csv
import io
import subprocess
from datetime import date
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sample_data import content
from samples.customers.totals import update_day
from samples.remove_sample_archives import ARCHIVES, remove_samples
from stackctl.commands import samples
from stackctl.errors import Problem
from stackctl.stack import Stack
from support.sales import WRONG_CUSTOMERS, sales_file

ROOT = Path(__file__).parents[2]


class WarehouseOnly(Stack):
    """SQL goes to a real database; commands for containers are noted."""

    def __init__(self, db, services):
        super().__init__(ROOT)
        self.db, self.existing, self.called = db, services, []

    @property
    def services(self):
        return self.existing

    def sql(self, query):
        self.called.append("warehouse")
        with self.db.transaction():
            self.db.execute(query)

    def exec(self, service, *command):
        self.called.append(service)
        return subprocess.CompletedProcess(command, 0, "")


def load(db, day, data):
    rows = list(csv.reader(io.StringIO(data.decode())))[1:]
    db.cursor().executemany(
        "INSERT INTO sales VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s)",
        [(day, *row[:6], row[6] or None, row[7]) for row in rows],
    )
    update_day(db, day)


@pytest.mark.parametrize("standin", [["sample-data"], []])
def test_real_rows_stay_and_customers_still_agree(warehouse, standin):
    with psycopg.connect(warehouse, autocommit=True) as db:

        def tables():
            return [db.execute(f"SELECT t FROM {name} t ORDER BY t").fetchall() for name in ("sales", "customers")]

        load(db, date(2012, 1, 1), sales_file(date(2012, 1, 1)))
        real = tables()
        for day in (date(2012, 1, 1), date(2012, 1, 2)):
            load(db, day, content.sales(day))
        assert tables() != real

        stack = WarehouseOnly(db, standin)
        assert samples.run(argparse.Namespace(action="remove"), stack) == 0
        assert stack.called == [*standin, "warehouse", "airflow-worker"]
        assert tables() == real
        assert db.execute(WRONG_CUSTOMERS).fetchall() == []


def test_writing_is_refused_without_the_standin():
    day = date(2012, 1, 1)
    with pytest.raises(Problem, match="stand-in, which is switched off"):
        samples.run(argparse.Namespace(action="write", first=day, last=day), WarehouseOnly(None, []))


def test_archives_keep_their_real_events(tmp_path):
    from samples.web_events.source import WEB_EVENTS

    assert WEB_EVENTS.archive.startswith(f"{ARCHIVES[0]}/")
    folder = tmp_path / ARCHIVES[0] / "2012-01-01"
    folder.mkdir(parents=True)
    for name, ids in {"real": ["1"], "empty": [], "mixed": ["2", "SAMPLE-1"], "sample": ["SAMPLE-2"]}.items():
        column = pa.array(ids, pa.string())
        pq.write_table(pa.table({"event_id": column, "visitor_id": column}), folder / f"{name}.parquet")

    assert remove_samples(tmp_path) == 2
    left = {path.stem: pq.read_table(path)["event_id"].to_pylist() for path in folder.iterdir()}
    assert left == {"real": ["1"], "empty": [], "mixed": ["2"]}
