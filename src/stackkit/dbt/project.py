"""`DbtProject`: what a DAG says about its dbt project."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from airflow.sdk import TaskGroup

from stackkit.dbt import parsing
from stackkit.dbt.command import DAY_VARIABLES, DbtError
from stackkit.dbt.operators import DbtOperator
from stackkit.dbt.steps import Step


class DbtProject:
    """A dbt project that is built in the Postgres behind a connection. Its own profiles.yml is not used.

    Args:
        folder: The one with dbt_project.yml.
        schema: Where models are built, unless they name another.
        conn_id: The connection. A twin gets its test connection.
        select: Only this part of the project, as in dbt's `--select`.
        exclude: As in dbt's `--exclude`.
        variables: Go to dbt's `--vars`, beside the business day.
        rebuild_incremental: Whether incremental models that do not use the business day are built from scratch when
            a past day runs. A project that has such a model must say.
    """

    def __init__(
        self,
        folder: Path | str,
        *,
        schema: str,
        conn_id: str = "warehouse",
        select: str = "",
        exclude: str = "",
        variables: Mapping[str, Any] | None = None,
        rebuild_incremental: bool | None = None,
    ) -> None:
        self.folder = Path(folder).absolute()
        self.schema, self.conn_id, self.select, self.exclude = schema, conn_id, select, exclude
        self.variables, self.rebuild_incremental = dict(variables or {}), rebuild_incremental
        if not (self.folder / "dbt_project.yml").is_file():
            raise DbtError(f'{self.folder} has no dbt_project.yml. Name the folder as Path(__file__).parent / "dbt".')
        if taken := [name for name in DAY_VARIABLES if name in self.variables]:
            raise DbtError(f"Each run sets the variable {taken[0]} itself. Take it out of `variables`.")

    def build(self, group_id: str = "dbt", **options: Any) -> TaskGroup:
        """A task for each model, seed and snapshot, which builds it and runs its tests. Options go to each task."""
        if not self._steps:
            raise DbtError(f"{self.folder} has no model" + (" that is selected." if self._selection else "."))
        undecided = [step.name for step in self._steps if step.ignores_the_day]
        if undecided and self.rebuild_incremental is None:
            raise DbtError(
                f"A corrected day would not reach these incremental models: {', '.join(undecided)}. Give DbtProject "
                "rebuild_incremental=True to build them from scratch whenever a past day runs, or False to leave them "
                "as they are. A model with full_refresh=false is never rebuilt."
            )
        # One day at a time for each model. The others would only wait for its lock, each in a worker's slot.
        options = {"max_active_tis_per_dag": 1} | options
        with TaskGroup(group_id) as group:
            tasks = {
                step.name: DbtOperator(task_id=step.name, project=self, step=step, **options) for step in self._steps
            }
        for step in self._steps:
            tasks[step.name].set_upstream([tasks[name] for name in step.after])
        return group

    def test(self, task_id: str = "dbt_tests", **options: Any) -> DbtOperator:
        """A task that runs all the project's tests on the finished tables, as a check for a twin."""
        step = Step(task_id, "test")
        for each in self._steps:
            step.selectors |= {key: text for key, text in each.selectors.items() if key.startswith("test.")}
            step.reads += [*each.reads, *each.writes]
            step.views |= each.views
        return DbtOperator(task_id=task_id, project=self, step=step, **options)

    def files_of(self, step: Step) -> list[Path]:
        paths = [self._packages[package] / path for package, path in step.files]
        return [self.folder / "dbt_project.yml", *paths] if paths else []

    @property
    def _selection(self) -> list[str]:
        return [f"--{name}={value}" for name, value in (("select", self.select), ("exclude", self.exclude)) if value]

    @cached_property
    def _steps(self) -> list[Step]:
        return parsing.read(self.folder, self.schema, self.variables, self._selection)

    @cached_property
    def _packages(self) -> dict[str, Path]:
        """A package's folder need not have its name."""
        installed = self.folder / _settings(self.folder).get("packages-install-path", "dbt_packages")
        folders = (file.parent for file in installed.glob("*/dbt_project.yml"))
        return {"": self.folder} | {_settings(folder)["name"]: folder for folder in folders}


def _settings(project: Path) -> dict[str, Any]:
    return yaml.safe_load((project / "dbt_project.yml").read_bytes())
