"""Reading config/airflow_settings.yaml."""

import json
import re

import pytest

from stackops import declared
from stackops.errors import Problem
from support.isolation import ROOT

SECRET = "hunter2\"': #{x}\\\n${OTHER}"
BLANK = """
airflow:
  connections:
    - conn_id:
      conn_type:
      conn_port:
      conn_extra:
        example_extra_field: example-value
  pools:
    - pool_name:
      pool_slot:
  variables:
    - variable_name:
      variable_value:
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **variables):
        (path := tmp_path / "airflow_settings.yaml").write_text(text)
        return declared.read({"SECRET": SECRET, "EMPTY": ""} | variables, path)

    return read


def one(kind, keys):
    return f"airflow:\n  {kind}s:\n    - " + keys.replace("\n", "\n      ")


def test_the_manuals_example(read, tmp_path):
    items = read(re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/as-code.md").read_text())[1], CRM_PASSWORD=SECRET)
    assert (items["connection", "crm"]["password"], items["connection", "crm"]["port"]) == (SECRET, 5432)
    assert items["pool", "crm"]["slots"] == 2
    expected = {"connection": {"crm"}, "variable": {"region"}, "pool": {"crm"}}
    assert declared.names(tmp_path / "airflow_settings.yaml") == expected


def test_a_missing_empty_or_blank_file_declares_nothing(read, tmp_path):
    assert declared.read({}, tmp_path / "absent") == read("") == read("airflow:\n  pools:\n") == read(BLANK) == {}


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("0123", "0123"),
        ("no", "no"),
        ("1.10", "1.10"),
        ("2026-13-45", "2026-13-45"),
        ('""', ""),
        ("${SECRET}", SECRET),
        ("$5 and $${SECRET}", "$5 and ${SECRET}"),
        ("${EMPTY:-else}${UNSET:-}", "else"),
        ("{since: 2026-01-01, ids: [1, true]}", '{"since": "2026-01-01", "ids": [1, true]}'),
        ("""'{"token": "${SECRET}"}'""", json.dumps({"token": SECRET})),
        ("""'{"as":   "written"}'""", '{"as":   "written"}'),
    ],
)
def test_a_value_stays_what_was_written(read, written, stored):
    assert read(one("variable", f"variable_name: v\nvariable_value: {written}"))["variable", "v"]["val"] == stored


@pytest.mark.parametrize("extra", ["\n  token: ${SECRET}", """'{"token": "${SECRET}"}'""", "${WHOLE}"])
def test_each_way_to_write_an_extra(read, extra):
    items = read(
        one("connection", f"conn_id: c\nconn_type: http\nconn_extra: {extra}"), WHOLE=json.dumps({"token": SECRET})
    )
    assert items["connection", "c"]["extra"] == {"token": SECRET}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("airflow: [hunter2", "line 1: this is not YAML"),
        ("airflow: !!python/name:os.system hunter2", "not YAML"),
        ("connections: []", "the key connections is unknown"),
        ("airflow:\n  pools: hunter2", "must be a list"),
        ("airflow:\n  pools: []\n  pools: []", "line 3: this key is there already"),
        (one("connection", "hunter2"), "must hold keys"),
        (one("connection", "{conn_id: c, conn_password:hunter2}"), "a key is unknown"),
        (one("connection", "conn_id: c\nconn_pasword: hunter2"), "Did you mean conn_password"),
        (one("connection", "conn_type: http\nconn_password: hunter2"), "needs a conn_id"),
        (one("connection", "conn_id: warehouse_test\nconn_type: postgres"), "Set WAREHOUSE_URL"),
        (one("connection", "conn_id: c"), "needs a conn_type"),
        (one("connection", "conn_id: c\nconn_type: a\nconn_port: ${SECRET}"), "conn_port"),
        (one("connection", "conn_id: c\nconn_type: a\nconn_extra: ${SECRET}"), "conn_extra"),
        (one("connection", "conn_id: c\nconn_type: a\nconn_password: ${UNSET}"), "connection c: it needs UNSET"),
        (one("connection", "conn_id: c\nconn_type: a\nconn_password: ${EMPTY}"), "needs EMPTY"),
        (one("connection", "conn_id: c\nconn_type: a\nconn_password: ${FERNET_KEY}"), "the stack's own"),
        (one("connection", "conn_id: c\nconn_type: a\nconn_password: a${hunter2"), r"write \$\$\{"),
        (one("connection", "conn_id: c\nconn_uri: postgres://me:hunter2/x@db/crm"), "%2F"),
        (one("connection", "conn_id: c\nconn_uri: http://a\nconn_password: hunter2"), "either"),
        (one("variable", "variable_name: v"), "needs a variable_value"),
        (one("pool", "pool_name: p\npool_slot: 1.5"), "whole number"),
        (one("pool", "{pool_name: p, pool_slot: 1}") + "\n    - {pool_name: p, pool_slot: 2}", "pool p twice"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_shown(read, text, expected):
    with pytest.raises(Problem, match=expected) as refusal:
        read(text)
    assert "hunter2" not in str(refusal.value)
