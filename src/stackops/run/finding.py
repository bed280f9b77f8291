"""From a DAG's id to its twin, parsing as few files as it takes."""

import re
from pathlib import Path
from typing import Any

from stackkit.twins.create import twin_without_checks
from stackkit.twins.guard import guard_process
from stackkit.twins.marks import SUFFIX, is_twin
from stackkit.twins.scope import Scope
from stackops.airflow_compat.local_runs import DagFolder
from stackops.errors import Problem
from stackops.pipelines.outline import no_such_dag


def twin_of(dag_id: str, path: Path) -> Any:
    """A twin's own id gives that twin, with its checks."""
    folder, name = DagFolder(path), dag_id.removesuffix(SUFFIX)
    texts = {file: file.read_text(errors="replace") for file in folder.files}
    likely = likely_files(name, {file.relative_to(path): text for file, text in texts.items()})
    with guard_process(Scope(name + SUFFIX)):
        for file in dict.fromkeys([*(path / each for each in likely), *texts]):
            folder.parse(file)
            if dag_id in folder.dags:
                break
        else:
            raise Problem(_not_found(dag_id, folder, likely))
        if is_twin(dag := folder.dags[dag_id]):
            return dag
        for file in (file for file, text in texts.items() if "allow_connections" in text):
            folder.parse(file)
    own = folder.dags.get(dag_id + SUFFIX)
    return twin_without_checks(dag, Scope.of(own).allowed_connections if own and is_twin(own) else ())


def likely_files(dag_id: str, texts: dict[Path, str]) -> list[Path]:
    """Those that are named after the DAG or seem to define it, the likeliest first."""
    name = re.escape(dag_id)
    definition = re.compile(rf"""(\bDAG|@dag)\(\s*["']{name}["']|\bdag_id\s*=\s*["']{name}["']|\bdef {name}\(""")
    scores = {file: 2 * bool(definition.search(text)) + (dag_id in file.name) for file, text in texts.items()}
    return sorted((file for file in texts if scores[file]), key=lambda file: -scores[file])


def _not_found(dag_id: str, folder: DagFolder, likely: list[Path]) -> str:
    def failure(file: str) -> str:
        return f"dags/{file} does not load:\n{folder.errors[file].strip()}"

    if broken := [str(file) for file in likely if str(file) in folder.errors]:
        return failure(broken[0])
    names = [name for name, dag in folder.dags.items() if dag_id.endswith(SUFFIX) or not is_twin(dag)]
    return "\n\n".join([*map(failure, sorted(folder.errors)), no_such_dag(dag_id, names)])
