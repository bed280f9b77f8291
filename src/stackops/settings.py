"""Reading a setting from the environment, where empty means the default."""

import os

from stackops.errors import Problem


def whole_number(name: str, default: int) -> int:
    value = os.environ.get(name) or str(default)
    if not value.isdecimal():
        raise Problem(f"{name} is {value!r}. Use a whole number, such as {default}.")
    return int(value)
