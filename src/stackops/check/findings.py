"""One mistake: where it is, what is wrong, and what to do."""

from dataclasses import dataclass
from textwrap import indent


@dataclass(frozen=True)
class Finding:
    kind: str  # One of those in docs/checking.md.
    file: str
    dag: str | None
    task: str | None
    problem: str
    fix: str

    def __str__(self) -> str:
        place = [self.file, self.dag and f"DAG {self.dag}", self.task and f"task {self.task}"]
        return ", ".join(filter(None, place)) + "\n" + indent(f"{self.problem}\nFix: {self.fix}", "  ")


@dataclass(frozen=True)
class Unchecked:
    """What could not be checked. It is no mistake, and does not fail the command."""

    kind: str
    file: str | None
    what: str
    why: str = "The stack is not running."

    def __str__(self) -> str:
        return f"{f'{self.file}: ' if self.file else ''}{self.what} {self.why}"


def summary(findings: list[Finding], unchecked: list[Unchecked], dags: int) -> str:
    blocks = list(map(str, findings))
    if unchecked:
        blocks.append("\n  ".join(["Not checked:", *map(str, unchecked)]))
    count = f"{len(findings) or 'No'} finding{'s' * (len(findings) != 1)} in {dags} DAG{'s' * (dags != 1)}."
    return "\n\n".join([*blocks, count]) + "\n"
