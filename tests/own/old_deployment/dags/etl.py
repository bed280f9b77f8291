"""An ordinary DAG, which knows nothing of stackkit. It fails unless it can read its secrets."""

from airflow.sdk import DAG, BaseHook, Variable, task

with DAG("etl", schedule=None):

    @task
    def read_secrets() -> None:
        assert BaseHook.get_connection("sftp_default").password == "partners-password"
        assert Variable.get("region") == "eu-north"

    read_secrets()
