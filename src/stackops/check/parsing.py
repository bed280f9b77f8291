"""Reads a folder of DAGs as the DAG processor does."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stackops.airflow_compat.dag_files import DagFiles, as_stored
from stackops.check.findings import Finding
from stackops.pipelines.outline import DagOutline


@dataclass(frozen=True)
class Parsed:
    file: str
    dag: Any  # As its file made it, with its functions.
    stored: Any  # As the scheduler reads it back.
    outline: DagOutline


@dataclass
class Folder:
    dags: dict[str, Parsed] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    import_errors: list[Finding] = field(default_factory=list)  # Those findings that Airflow too would show.


def read(path: Path) -> Folder:
    bag, folder = DagFiles(path), Folder()

    def shown(file: str) -> str:
        return str(path.name / (path / file).relative_to(path))

    def report(file: str, dag_id: str | None, problem: str, fix: str) -> Finding:
        folder.findings.append(finding := Finding("import", shown(file), dag_id, None, problem, fix))
        return finding

    for file, error in sorted(bag.import_errors.items()):
        fix = "Correct the file. If it is not meant to define DAGs, list it in .airflowignore."
        folder.import_errors.append(report(file, None, f"Airflow cannot load this file.\n{error.strip()}", fix))
    for dag in bag.duplicates:
        problem = f"A DAG in {shown(bag.dags[dag.dag_id].fileloc)} has this id too."
        report(dag.fileloc, dag.dag_id, problem, "Rename one. Importing a DAG's file also defines it again.")
    for dag_id, dag in sorted(bag.dags.items()):
        try:
            stored = as_stored(dag)
        except Exception as error:
            fix = "Give the DAG and its tasks plain values, and register a timetable of your own in a plugin."
            problem = f"Airflow cannot serialise this DAG. {_with_cause(error)}"
            folder.import_errors.append(report(dag.fileloc, dag_id, problem, fix))
        else:
            folder.dags[dag_id] = Parsed(shown(dag.fileloc), dag, stored, DagOutline.of(stored))
    if not bag.dags and not folder.findings:
        report(".", None, "There are no DAGs here.", "Add a file that defines one, and check .airflowignore.")
    return folder


def _with_cause(error: BaseException) -> str:
    cause = error.__cause__ or error.__context__
    return f"{error} ({cause})" if cause and str(cause) not in str(error) else str(error)
