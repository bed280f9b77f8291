"""Which code a DAG runs: its files, each with a digest that comments and formatting do not change."""

import hashlib
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import conf

from stackkit.fingerprints import cache
from stackkit.fingerprints.deployment import DBT_PROJECT, Deployment
from stackkit.fingerprints.digests import LENGTH, digest
from stackkit.fingerprints.usage import files_used


def fingerprint(dag: Any) -> dict[str, str]:
    """For a parsed DAG: each file that it uses, as in `dags/sales/sales_dag.py`, and that file's digest.

    A task that knows what it is made from says so in `code_files` and `code_settings`, as those of dbt do.
    """
    file = Path(dag.fileloc).absolute()
    deployment = _deployment(dag)
    declared = sorted({Path(path) for task in dag.tasks for path in getattr(task, "code_files", ())})
    settings = sorted({text for task in dag.tasks if (text := getattr(task, "code_settings", ""))})
    key = repr((file, deployment.folders, declared, settings))
    if (found := cache.load(key)) is None:
        found = _work_out(deployment, file, declared, settings)
        cache.save(key, found, deployment.consulted)
    return found


def path_of(dag: Any, name: str) -> Path:
    """Where a file of the DAG's fingerprint is, for this process."""
    return Path(_deployment(dag).path(name))


def _deployment(dag: Any) -> Deployment:
    """A deployed commit has its own dags/ and include/, away from the other two."""
    dags = _dags_folder(Path(dag.fileloc).absolute(), dag.relative_fileloc)
    plugins = Path(conf.get("core", "plugins_folder"))
    return Deployment(
        {"dags": dags, "include": dags.parent / "include", "plugins": plugins, "config": plugins.parent / "config"}
    )


def _work_out(deployment: Deployment, file: Path, declared: Sequence[Path], settings: list[str]) -> dict[str, str]:
    dag_file = f"dags/{file.relative_to(deployment.folders['dags']).as_posix()}"
    names = {name for path in declared if (name := deployment.name_of(path))}
    projects = sorted(posixpath.dirname(name) for name in names if posixpath.basename(name) == DBT_PROJECT)
    deployment.declared_projects = projects
    digests = {name: digest(name, deployment) for name in names | files_used(deployment, dag_file)}
    if settings:
        name = f"{projects[0]}/*.yml" if projects else f"{dag_file} (settings)"
        digests[name] = hashlib.sha256("\n".join(settings).encode()).hexdigest()[:LENGTH]
    return {name: found for name, found in sorted(digests.items()) if found}


def _dags_folder(file: Path, relative: str | None) -> Path:
    if relative and not Path(relative).is_absolute() and str(file).endswith(f"/{relative}"):
        return file.parents[len(Path(relative).parts) - 1]
    return next((folder for folder in file.parents if folder.name == "dags"), file.parent)
