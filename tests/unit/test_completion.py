import subprocess
import sys

import pytest

from support.isolation import ROOT


@pytest.fixture(scope="module")
def script():
    return subprocess.check_output([sys.executable, ROOT / "scripts/stack", "completion", "bash"], text=True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("stack back", ["backfill", "backup"]),
        ("stack backfill sales --do", ["--downstream"]),
        ("stack samples ", ["remove", "write"]),
        ("stack samples write --f", ["--from"]),
        ("stack sql --database w", ["warehouse", "warehouse_test"]),
        ("stack restore ", []),
    ],
)
def test_bash_completes(script, line, expected):
    ask = 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _stack; echo "${COMPREPLY[@]}"'
    offered = subprocess.check_output(["bash", "-c", script + ask, "bash", *line.split(" ")], text=True)
    assert sorted(offered.split()) == expected
