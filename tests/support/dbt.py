"""The real dbt, from the lock file that `stack new --dbt` writes, and projects for it."""

import fcntl
import functools
import hashlib
import subprocess
import sys
from pathlib import Path

from stackctl.locking import OUR_DBT


@functools.cache
def dbt_bin():
    """The folder with the program."""
    lock_file = OUR_DBT / "dbt.txt"
    folder = Path.home() / f".cache/airflow-stack/dbt-{hashlib.sha256(lock_file.read_bytes()).hexdigest()[:12]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "only-dbt/dbt").exists():
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
            options = ["--python", folder, "--compile-bytecode", "--require-hashes", "-r", lock_file]
            subprocess.run([*uv, "pip", "install", *options], check=True)
            (folder / "only-dbt").mkdir()
            (folder / "only-dbt/dbt").symlink_to(folder / "bin/dbt")
    return folder / "only-dbt"


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
