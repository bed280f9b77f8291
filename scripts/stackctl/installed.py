"""The `stack` command of the installed package, which is laid out like a deployment."""

import sys
from pathlib import Path


def main() -> int:
    sys.path.insert(0, str(Path(__file__).parents[1]))  # As for scripts/stack.
    from stackctl.main import main as run

    return run()
