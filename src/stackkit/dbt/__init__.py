"""A dbt project as tasks on the warehouse. See docs/dbt.md."""

from stackkit.dbt.project import DbtProject

__all__ = ["DbtProject"]
