"""Reads a folder of DAGs as the DAG processor does."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stackops.airflow_compat.dag_files import DagFiles, as_stored
from stackops.airflow_compat.lookups import Lookup
from stackops.check.findings import Finding, Unchecked
from stackops.check.known import Known
from stackops.pipelines.outline import DagOutline

OWN_FAULT = re.compile(r"(?m)^(ImportError|ModuleNotFoundError|NameError|SyntaxError|IndentationError): ")


@dataclass(frozen=True)
class Parsed:
    file: str
    dag: Any  # As its file made it, with its functions.
    stored: Any  # As the scheduler reads it back.
    outline: DagOutline

    def finding(self, kind: str, task: Any, problem: str, fix: str) -> Finding:
        return Finding(kind, self.file, self.dag.dag_id, task.task_id, problem, fix)


@dataclass
class Folder:
    path: Path
    dags: dict[str, Parsed] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    import_errors: list[Finding] = field(default_factory=list)  # Those findings that Airflow too would show.
    unchecked: list[Unchecked] = field(default_factory=list)  # The files whose DAGs only a running stack can tell.

    def shown(self, file: Path | str) -> str:
        """As the user knows it: from the deployment's folder."""
        whole = self.path / file
        return str(whole.relative_to(self.path.parent) if whole.is_relative_to(self.path.parent) else whole)

    def without_twins(self) -> list[Parsed]:
        """A twin is a copy of its production DAG, where any mistake is reported."""
        return [each for each in self.dags.values() if not each.outline.twin]

    def first_uses(self, names_in: Callable[[Any], Iterable[str]]) -> dict[tuple[str, str], tuple[Parsed, Any]]:
        """By DAG id and name, the first task that uses it."""
        uses: dict[tuple[str, str], tuple[Parsed, Any]] = {}
        for parsed in self.without_twins():
            for task in parsed.dag.tasks:
                for name in names_in(task):
                    uses.setdefault((parsed.dag.dag_id, name), (parsed, task))
        return uses


def read(path: Path, known: Known | None = None) -> Folder:
    bag, folder, known = DagFiles(path), Folder(path), known or Known()

    def report(file: str, dag_id: str | None, problem: str, fix: str) -> Finding:
        folder.findings.append(finding := Finding("import", folder.shown(file), dag_id, None, problem, fix))
        return finding

    for file, error in sorted(bag.import_errors.items()):
        missed = bag.missed.get(path / file, [])
        if not OWN_FAULT.search(error) and (why := _excuse(missed, known, error)):
            folder.unchecked.append(Unchecked("import", folder.shown(file), "Whether it loads, and its DAGs.", why))
            continue
        fix = "Correct the file. If it is not meant to define DAGs, list it in .airflowignore."
        if missed and not OWN_FAULT.search(error):
            fix = f"It reads {missed[-1]}, which does not exist. Create that, or correct the file."
        folder.import_errors.append(report(file, None, f"Airflow cannot load this file.\n{error.strip()}", fix))
    with_outcome = {path / file for file in (*bag.import_errors, *(dag.fileloc for dag in bag.dags.values()))}
    for silent in sorted(bag.missed.keys() - with_outcome):
        if why := _excuse(bag.missed[silent], known):
            folder.unchecked.append(Unchecked("import", folder.shown(silent), "Which DAGs it defines, if any.", why))
    for dag in bag.duplicates:
        problem = f"A DAG in {folder.shown(bag.dags[dag.dag_id].fileloc)} has this id too."
        report(dag.fileloc, dag.dag_id, problem, "Rename one. Importing a DAG's file also defines it again.")
    for dag_id, dag in sorted(bag.dags.items()):
        try:
            stored = as_stored(dag)
        except Exception as error:
            fix = "Give the DAG and its tasks plain values, and register a timetable of your own in a plugin."
            problem = f"Airflow cannot serialise this DAG. {_with_cause(error)}"
            folder.import_errors.append(report(dag.fileloc, dag_id, problem, fix))
        else:
            folder.dags[dag_id] = Parsed(folder.shown(dag.fileloc), dag, stored, DagOutline.of(stored))
    if not (bag.dags or folder.findings or folder.unchecked):
        report(".", None, "There are no DAGs here.", "Add a file that defines one, and check .airflowignore.")
    return folder


def _excuse(missed: list[Lookup], known: Known, error: str = "") -> str | None:
    """Why the file may do better in the stack than it did here."""
    if missed and not known.database:
        return f"It reads {missed[-1]} as it loads, and the stack is not running."
    if "OperationalError: " in error and not known.database:
        return "It opens a database as it loads, and the stack is not running."
    if declared := [each for each in missed if known.declares(*each)]:
        return f"It reads {declared[-1]} as it loads, which the next start creates."
    return None


def _with_cause(error: BaseException) -> str:
    cause = error.__cause__ or error.__context__
    return f"{error} ({cause})" if cause and str(cause) not in str(error) else str(error)
