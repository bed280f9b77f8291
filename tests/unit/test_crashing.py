"""The fault tests kill nothing but a container's process."""

import os
from types import SimpleNamespace

import pytest

from support import faults


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_process_outside_the_container_is_not_killable(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr(faults, "inspect", lambda *_: str(os.getpid()))
    stack = SimpleNamespace(control=SimpleNamespace(container=lambda _: SimpleNamespace(id="0123456789ab")))
    with pytest.raises(outcome, match="not on this machine"):
        faults.killable_pid(stack, "redis")
