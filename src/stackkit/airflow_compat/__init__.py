"""All that this package needs of Airflow beyond its public interface. tests/airflow_compat/ covers each module."""
