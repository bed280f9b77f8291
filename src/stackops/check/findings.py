"""One mistake: where it is, what is wrong, and what to do."""

from dataclasses import dataclass
from textwrap import indent


@dataclass(frozen=True)
class Finding:
    kind: str  # import, link, schedule, cycle, source or pool
    file: str
    dag: str | None
    task: str | None
    problem: str
    fix: str

    def __str__(self) -> str:
        place = [self.file, self.dag and f"DAG {self.dag}", self.task and f"task {self.task}"]
        return ", ".join(filter(None, place)) + "\n" + indent(f"{self.problem}\nFix: {self.fix}", "  ")
