"""Connections, Variables and pools that a deployment declares in config/airflow_settings.yaml."""

from stackops.declared.file import names, read

__all__ = ["names", "read"]
