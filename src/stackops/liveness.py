"""Tells the health check that a process still moves, whether or not its work succeeds. See `healthcheck`."""

import time
from pathlib import Path

PULSE = Path("/tmp/pulse")
DRAINING = Path("/tmp/draining")

_expected: dict[str, float] = {}


def beat(loop: str, within: float) -> None:
    """Call at the start of each round. The pulse stops while any loop is not back `within` its seconds."""
    now = time.monotonic()
    _expected[loop] = now + within
    if all(now <= due for due in list(_expected.values())):
        PULSE.touch()


def draining() -> None:
    """From now on the process is left to end by itself."""
    DRAINING.touch()
