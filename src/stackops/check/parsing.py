"""Reads a folder of DAGs as the DAG processor does."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airflow.dag_processing.dagbag import BundleDagBag
from airflow.serialization.serialized_objects import DagSerialization

from stackops.check.findings import Finding
from stackops.pipelines.shapes import Shape


@dataclass(frozen=True)
class Parsed:
    file: str
    dag: Any  # As its file made it, with its functions.
    stored: Any  # As the scheduler reads it back.
    shape: Shape


@dataclass
class Folder:
    dags: dict[str, Parsed] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


class _Bag(BundleDagBag):
    """Keeps the DAGs whose id is taken. Within one file, Airflow drops all but one in silence."""

    def __init__(self, path: Path) -> None:
        self.duplicates: list[Any] = []
        super().__init__(path, bundle_path=path, bundle_name="dags-folder", safe_mode=False)

    def bag_dag(self, dag: Any) -> None:
        if dag.dag_id in self.dags:
            self.duplicates.append(dag)
        else:
            super().bag_dag(dag)


def read(path: Path) -> Folder:
    bag, folder = _Bag(path), Folder()

    def shown(file: str) -> str:
        return str(path.name / (path / file).relative_to(path))

    def report(file: str, dag_id: str | None, problem: str, fix: str) -> None:
        folder.findings.append(Finding("import", shown(file), dag_id, None, problem, fix))

    for file, error in sorted(bag.import_errors.items()):
        fix = "Correct the file. If it is not meant to define DAGs, list it in .airflowignore."
        report(file, None, f"Airflow cannot load this file.\n{error.strip()}", fix)
    for dag in bag.duplicates:
        problem = f"A DAG in {shown(bag.dags[dag.dag_id].fileloc)} has this id too."
        report(dag.fileloc, dag.dag_id, problem, "Rename one. Importing a DAG's file also defines it again.")
    for dag_id, dag in sorted(bag.dags.items()):
        try:
            stored = DagSerialization.from_dict(DagSerialization.to_dict(dag))
        except Exception as error:
            fix = "Give the DAG and its tasks plain values, and register a timetable of your own in a plugin."
            report(dag.fileloc, dag_id, f"Airflow cannot serialise this DAG. {_with_cause(error)}", fix)
        else:
            folder.dags[dag_id] = Parsed(shown(dag.fileloc), dag, stored, Shape.of(stored))
    if not bag.dags and not folder.findings:
        report(".", None, "There are no DAGs here.", "Add a file that defines one, and check .airflowignore.")
    return folder


def _with_cause(error: BaseException) -> str:
    cause = error.__cause__ or error.__context__
    return f"{error} ({cause})" if cause and str(cause) not in str(error) else str(error)
