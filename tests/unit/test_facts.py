"""What `stackkit.record` keeps and refuses, and what `stackkit.digest` tells apart."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import airflow.sdk
import pytest

from stackkit import facts
from stackkit.facts import digest, record


@pytest.fixture
def kept(monkeypatch):
    xcoms = {}
    task = SimpleNamespace(xcom_push=lambda key, value: xcoms.update({key: json.loads(json.dumps(value))}))
    monkeypatch.setattr(airflow.sdk, "get_current_context", lambda: {"ti": task})
    return lambda: xcoms["stackkit_facts"]


def test_calls_add_up(kept):
    record(rows=1, day=date(2010, 12, 1), nothing=None)
    record(rows=2, file=Path("a.csv"), ok=True, share=0.5, at=datetime(2010, 12, 1, tzinfo=UTC))
    at = "2010-12-01T00:00:00+00:00"
    assert kept() == {"rows": 2, "day": "2010-12-01", "file": "a.csv", "ok": True, "share": 0.5, "at": at}


@pytest.mark.parametrize(
    "value", [Decimal("58635.50"), Decimal("0.1234567890123456789012"), Decimal("-1E-9"), Decimal("1E+3"), 2**70, 0]
)
def test_numbers_keep_their_digits(kept, value):
    record(total=value)
    assert str(kept()["total"]) == format(Decimal(value), "f")
    assert facts.number(kept()["total"]) == value


def test_a_text_or_a_boolean_is_no_number():
    assert [facts.number(each) for each in ("536365", "007.5", "1e5", "NaN", True)] == [None] * 5


def test_a_second_digest_does_not_hide_the_first(kept):
    record(digest="of one table")
    assert kept() == {"digest": "of one table"}
    record(digest="of another")
    assert kept() == {"digest": digest([("of one table", "of another")])}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rows": [1]}, "rows is of type list"),
        ({"total": float("nan")}, "total is nan"),
        ({"total": Decimal("Infinity")}, "finite"),
        ({"digest": 7}, "digest must be a text"),
        ({"digest": ""}, "digest must be a text"),
        ({"note": "x" * 501}, "501 characters"),
        ({"note": "a\0"}, "cannot store"),
        ({"__classname__": "x"}, "cannot name a fact"),
        ({"two words": 1}, "cannot name a fact"),
        ({f"fact{n}": n for n in range(21)}, "can record 20 facts"),
    ],
)
def test_a_bad_fact_is_refused_even_outside_a_task(given, message):
    record(rows=1)
    with pytest.raises((TypeError, ValueError), match=message):
        record(**given)


def test_a_digest_ignores_only_the_order_of_rows():
    assert digest([(1, "a"), [2, None]]) == digest(iter([(2, None), (1, "a")]))
    assert digest([{"a": 1, "b": memoryview(b"x")}]) == digest([{"b": b"x", "a": 1}])
    values = [None, "", "None", 1, "1", 1.0, True, Decimal(1), Decimal("1.0"), b"1", [1], date.min, str(date.min)]
    tables = [[], [()], [("a", "b")], [("b", "a")], [("ab",)], [("a",), ("b",)], [("a", "b")] * 2, [("a", "b")] * 3]
    tables += [[(value,)] for value in values]
    assert len({digest(table) for table in tables}) == len(tables)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"column": [1, 2]}, "takes rows"),
        ([(object(),)], "type object"),
        (SimpleNamespace(rownumber=3), "fetched from this cursor"),
    ],
)
def test_what_would_give_the_same_digest_for_other_data_is_refused(rows, message):
    with pytest.raises((TypeError, ValueError), match=message):
        digest(rows)
