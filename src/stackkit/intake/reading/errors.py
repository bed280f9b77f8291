"""How a file is refused."""

from __future__ import annotations

SHOWN_CHARACTERS = 120


class RefusedFile(Exception):
    """The file cannot be read without guessing. Trying again does not help; a corrected file does.

    The message has the place and the cause but nothing of the row, since it reaches logs and chat.
    """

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
        return self._message()

    def with_value(self) -> str:
        """The message for someone who holds the file anyway."""
        if self.value is None:
            return str(self)
        more = "..." if len(self.value) > SHOWN_CHARACTERS else ""
        # repr keeps a partner's line breaks and terminal codes off the screen.
        return self._message(f"value {self.value[:SHOWN_CHARACTERS]!r}{more}")

    def _message(self, *more: str) -> str:
        place = [self.file, self.line and f"line {self.line}", self.column and f"column {self.column}", *more]
        where = ", ".join(part for part in place if part)
        return f"{where}: {self.problem}" if where else self.problem


class BadValue(Exception):
    """Why one value cannot be read, without quoting it. The reader adds where it stands."""
