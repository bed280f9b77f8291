"""The smallest twin: hello_file's task, and a check that the file exists."""

from pathlib import Path

import stackkit
from samples.hello_file.hello_file_dag import dag


def the_file() -> Path:
    return stackkit.output_path("hello", f"{stackkit.business_day()}.txt")


def remove_old_file() -> None:
    the_file().unlink(missing_ok=True)


def file_exists() -> bool:
    return the_file().exists()


stackkit.create_test_dag(dag, [file_exists], prepare=[remove_old_file])
