import os
import shutil
import subprocess
import sys

import pytest

from support.isolation import ROOT


def script(shell):
    return subprocess.check_output([sys.executable, ROOT / "scripts/stack", "completion", shell], text=True)


CASES = pytest.mark.parametrize(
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


@CASES
def test_bash_completes(line, expected):
    ask = 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _stack; echo "${COMPREPLY[@]}"'
    offered = subprocess.check_output(["bash", "-c", script("bash") + ask, "bash", *line.split(" ")], text=True)
    assert sorted(offered.split()) == expected


@CASES
@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed.")
def test_zsh_completes(tmp_path, line, expected):
    # Calls what zsh registered, with stand-ins for the parts that exist only while Tab is being handled.
    ask = """
        compadd() { print -l -- $matches }; _default() { : }
        words=("$@"); CURRENT=$#; eval "$_comps[stack]"; true"""
    command = ["zsh", "-fc", script("zsh") + ask, "zsh", *line.split(" ")]
    offered = subprocess.check_output(command, text=True, env={"HOME": str(tmp_path), "PATH": os.environ["PATH"]})
    # zsh itself drops the words that do not begin with what was typed.
    assert sorted({word for word in offered.split() if word.startswith(line.split(" ")[-1])}) == expected
