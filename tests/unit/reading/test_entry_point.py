"""What `scripts/stack read` runs in the image."""

import argparse
import gzip
import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

import stackkit
from stackctl.commands import read as read_command
from stackctl.errors import Problem
from stackkit import Column, Source
from stackkit.intake.preview import choose_source, period_of
from stackkit.periods import Cadence

DECLARATION = """
from stackkit import Column, Source
COLUMNS = [Column("Day", "day", "date"), Column("Price", "price", "decimal"), Column("Note", "note")]
ORDERS = Source("orders", "/in/orders_%Y-%m-%d.csv", COLUMNS, "orders", partition="p", period_column="day")
print("noise")
"""
FILE = "Day;Price;Note\n1.12.2010;2,50;£, net\n".encode()


@pytest.fixture
def run(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/source.py").write_text(DECLARATION)
    (tmp_path / "broken.py").write_text("Source(")

    def run(*arguments, content=FILE):
        command = [sys.executable, "-m", "stackkit.intake.preview", f"--dags={tmp_path}"]
        plugins = Path(stackkit.__file__).parents[1]
        return subprocess.run(
            [*command, *arguments],
            input=content,
            capture_output=True,
            cwd=plugins,
            env=os.environ | {"LC_ALL": "C"},
        )

    return run


@pytest.mark.parametrize("arguments", [["orders_2010-12-01.csv.gz"], ["draft.csv", "--day=2010-12-01"]])
def test_prints_the_rows(run, arguments):
    done = run(*arguments, content=gzip.compress(FILE))
    assert (done.returncode, done.stdout.decode()) == (0, 'day,price,note\n2010-12-01,2.5,"£, net"\n')


def test_json_has_the_rows_or_the_refusal(run):
    done = run("orders_2010-12-01.csv", "--json", content=b"Orders\n" + FILE)
    rows = [{"day": "2010-12-01", "price": "2.5", "note": "£, net"}]
    assert json.loads(done.stdout) == {"rows": rows, "lines_left_out": [1]}
    assert b"Lines left out: 1." in done.stderr
    done = run("orders_2010-12-02.csv", "--json")
    assert (done.returncode, json.loads(done.stdout)["refused"]["line"]) == (1, 2)


def test_source_is_the_one_whose_path_fits_the_name():
    paths = {"orders": "/a/orders_%Y-%m-%d.csv", "clicks": "/b/%Y%m%d%H.csv", "views": "/c/%Y%m%d%H.csv"}
    sources = {name: Source(name, path, [Column("A", "a")], name, partition="p") for name, path in paths.items()}
    for name in ("orders_2010-12-01.csv", "orders_2010-12-01.CSV.gz", "orders_2010-12-01.xlsx"):
        assert choose_source(sources, None, name).name == "orders"
    assert choose_source(sources, "views", "orders_2010-12-01.csv").name == "views"
    for name, count in (("draft.csv", 0), ("2010120108.csv", 2)):
        with pytest.raises(SystemExit, match=f"fits {count} sources. Give --source; .* clicks, orders, views"):
            choose_source(sources, None, name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["orders_2010-12-02.csv"], "Refused: orders_2010-12-02.csv, line 2, column Day, value '1.12.2010'"),
        (["draft.csv"], "Give one like --day 2010-12-01"),
        (["draft.csv", "--day=soon"], "--day is 'soon'"),
        (["draft.csv", "--source=order"], "declare: orders"),
    ],
)
def test_fails_with_a_message_and_no_rows(run, arguments, message):
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (1, b"")
    assert message in done.stderr.decode()
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("cron", "pattern", "days"),
    [("0 0 * * *", "%Y-%m-%d.csv", 1), ("0 * * * *", "%Y-%m-%dT%H.csv", 1), ("0 0 * * 1", "%Y%m%d.csv", 7)],
)
def test_period_is_that_of_a_run(monkeypatch, cron, pattern, days):
    monkeypatch.setenv("STACK_TIMEZONE", "Europe/London")
    source = Source("s", pattern, [Column("A", "a")], "t", partition="p")
    period = Cadence(cron, "Europe/London").period_at(datetime(2011, 10, 30, 0, 30, tzinfo=UTC))
    found = period_of(source, source.location.expected(period).path, None, days)
    assert [edge.isoformat() for edge in found] == [edge.isoformat() for edge in source.bounds(period)]


def test_command_hands_the_file_and_options_to_the_entry_point(run, tmp_path, capsys):
    def run_cli(*command, stdin, **options):
        assert command[:3] == ("python", "-m", "stackkit.intake.preview")
        done = run(*command[3:], content=stdin.read())
        return SimpleNamespace(returncode=done.returncode, stderr=done.stderr.decode())

    def read(file, day):
        parser = argparse.ArgumentParser()
        read_command.register(parser.add_subparsers())
        args = parser.parse_args(["read", str(file), "--source", "orders", "--day", day])
        return args.run(args, SimpleNamespace(run_cli=run_cli))

    file = tmp_path / "-my draft.csv"
    file.write_bytes(FILE)
    assert read(file, "2010-12-01") == 0
    assert read(file, "2010-12-02") == 1
    assert "Refused: -my draft.csv, line 2" in capsys.readouterr().err
    with pytest.raises(Problem, match="Cannot open"):
        read(tmp_path, "2010-12-01")


def test_example_of_the_manual(run, tmp_path):
    page = (Path(stackkit.__file__).parents[2] / "docs/file-formats.md").read_text(encoding="utf-8")
    content, session = (block.partition("\n")[2] for block in page.split("```")[1:4:2])
    command, _, output = session.partition("\n")
    (tmp_path / "shop/source.py").write_text(
        "from stackkit import Column, Source\n"
        'COLUMNS = [Column("Item", "item"), Column("Amount", "amount", "decimal")]\n'
        'ORDERS = Source("orders", "/in/orders_%Y-%m-%d.csv", COLUMNS, "orders", partition="p")'
    )
    (tmp_path / "broken.py").unlink()
    done = run(command.split()[-1], content=content.encode())
    assert (done.stdout + done.stderr).decode() == output
