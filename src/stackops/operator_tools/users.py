"""The container's half of `scripts/stack users`. A password comes on standard input."""

import json
import sys

from stackops import errors
from stackops.airflow_compat import accounts


def main() -> None:
    match sys.argv[1:]:
        case ["add", name, role]:
            accounts.add_local(name, role, sys.stdin.read())
        case ["remove", name]:
            accounts.remove(name)
        case _:
            print(json.dumps(accounts.listing()))


if __name__ == "__main__":
    errors.run(main)
