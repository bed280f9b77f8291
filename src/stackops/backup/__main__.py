"""The `backup` service, and the container's half of `scripts/stack backup` and `restore`."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from stackops import errors
from stackops.backup import archive, nightly, restore
from stackops.secrets import vault


def main() -> None:
    action = sys.argv[1]
    if action == "nightly":
        nightly.serve()
    elif action == "write":
        archive.write(vault.Vault.load(), sys.stdout.buffer)
    else:
        with TemporaryDirectory() as temporary:
            manifest = restore.unpack(sys.stdin.buffer, Path(temporary))
            if action == "restore-keys" or (action == "restore-lost-keys" and not vault.PATH.exists()):
                restore.restore_keys(Path(temporary))
            elif action == "restore-data":
                restore.restore_data(Path(temporary))
            print(json.dumps(manifest))


errors.run(main)
