"""A failure that the operator can put right, shown without a traceback."""

import sys
from collections.abc import Callable

from stackkit.settings import SettingError


class Problem(Exception):
    pass


def run(main: Callable[[], None]) -> None:
    try:
        main()
    except (Problem, SettingError) as problem:
        sys.exit(f"ERROR: {problem}")
