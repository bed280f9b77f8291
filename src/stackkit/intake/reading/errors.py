"""How a file is refused."""

from __future__ import annotations

SHOWN_CHARACTERS = 120


class RefusedFile(Exception):
    """The file cannot be read without guessing. Trying again does not help; a corrected file does."""

    def __init__(
        self,
        problem: str,
        *,
        file: str | None = None,
        line: int | None = None,
        column: str | None = None,
        value: str | None = None,
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.file = file
        self.line = line
        self.column = column
        self.value = value

    def __str__(self) -> str:
        place = [self.file, self.line and f"line {self.line}", self.column and f"column {self.column}"]
        if self.value is not None:
            # repr keeps a partner's line breaks and terminal codes out of the log.
            more = "..." if len(self.value) > SHOWN_CHARACTERS else ""
            place.append(f"value {self.value[:SHOWN_CHARACTERS]!r}{more}")
        where = ", ".join(part for part in place if part)
        return f"{where}: {self.problem}" if where else self.problem


class BadValue(Exception):
    """Why one value cannot be read. The reader adds where it stands."""
