"""Which Airflow is installed, and what a database holds of it. Airflow itself is not imported, which is slow."""

from importlib.metadata import distribution, version
from pathlib import Path

import psycopg
from packaging.version import Version

from stackops.errors import Problem

# A version goes here once `scripts/test` has passed on it.
TESTED = ("3.3.2",)


def refuse_untested() -> None:
    for package in ("apache-airflow", "apache-airflow-core"):
        if (installed := version(package)) not in TESTED:
            raise Problem(
                f"The image has {package} {installed}, and this release of the stack was tested only with "
                f"{', '.join(TESTED)}. Take Airflow's version out of your own requirements. A newer Airflow "
                "comes with `stack upgrade`."
            )


def is_at_least(major: int, minor: int) -> bool:
    """A pre-release counts as its version."""
    return Version(version("apache-airflow-core")).release >= (major, minor)


def knows_migration(revision: str) -> bool:
    """Whether this Airflow has the migration that a database is at. If not, the database is newer."""
    folder = distribution("apache-airflow-core").locate_file("airflow/migrations/versions")
    return any(f'revision = "{revision}"' in path.read_text() for path in Path(str(folder)).glob("*.py"))


def has_airflow_tables(connection: psycopg.Connection) -> bool:
    return connection.execute("SELECT to_regclass('dag_run')").fetchone() != (None,)
