"""A transaction in psql that stays open between scripts, so that two databases can be committed together."""

import contextlib
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

from stackops.errors import Problem
from stackops.libpq import libpq

BEGIN = "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET lock_timeout = '60s'; BEGIN;"
END_OF_SCRIPT = "-- end of script --\n"
HARMLESS = re.compile("already exists|is already member of publication")


class Transaction:
    """If this process dies before `commit`, Postgres rolls everything back."""

    def __init__(self, psql: subprocess.Popen[str], folder: Path) -> None:
        self._input, self._output, self._folder = cast(IO[str], psql.stdin), cast(IO[str], psql.stdout), folder
        self.notes: list[str] = []

    def run(self, statements: str) -> None:
        (script := self._folder / "statements.sql").write_text(f"\\encoding UTF8\n{statements}", "utf-8")
        self.include(script)

    def include(self, script: Path, *, optional: bool = False) -> None:
        """With `optional`, a statement that fails becomes a note."""
        log = self._folder / "errors"
        log.write_bytes(b"")
        on_error = f"\\set ON_ERROR_STOP {not optional}\n\\set ON_ERROR_ROLLBACK {optional}\n"
        with contextlib.suppress(BrokenPipeError):
            self._input.write(f"{on_error}\\include '{script}'\n\\qecho {END_OF_SCRIPT}")
            self._input.flush()
        ended = END_OF_SCRIPT in iter(self._output.readline, "")
        said = log.read_text(errors="replace")
        errors = re.findall(r"(?m)^psql:\S* (?:ERROR|FATAL): +(.*(?:\nDETAIL: .*)?)", said)
        if not ended:
            raise Problem(errors[-1] if errors else said.strip() or "psql could not connect.")
        self.notes += [f"Not restored: {error.splitlines()[0]}" for error in errors if not HARMLESS.search(error)]

    def commit(self) -> None:
        self.run("COMMIT;")


@contextlib.contextmanager
def transaction(url: str, tools: Path) -> Iterator[Transaction]:
    target, environment = libpq(url)
    with TemporaryDirectory() as folder, Path(folder, "errors").open("ab") as errors:
        command, pipe = [str(tools / "psql"), "-XqAtw", target], subprocess.PIPE
        psql = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=errors, errors="replace")
        try:
            session = Transaction(psql, Path(folder))
            session.run(BEGIN)
            yield session
        finally:
            psql.kill()
            psql.communicate()
