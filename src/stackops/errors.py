"""A failure that the operator can put right, shown without a traceback."""

import sys
from collections.abc import Callable


class Problem(Exception):
    pass


def run(main: Callable[[], None]) -> None:
    try:
        main()
    except Problem as problem:
        sys.exit(f"ERROR: {problem}")
