"""Airflow's own logging configuration, which a `logging_config_class` has to repeat."""

from airflow.config_templates.airflow_local_settings import DEFAULT_LOGGING_CONFIG

__all__ = ["DEFAULT_LOGGING_CONFIG"]
