"""Changing the DAG folder in a running process."""

import os

from airflow import settings


def use(folder: str) -> None:
    """For Airflow's local bundle, which reads a constant, and for all that reads the configuration."""
    settings.DAGS_FOLDER = os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = folder
