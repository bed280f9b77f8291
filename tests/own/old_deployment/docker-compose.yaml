# What matters of a stock deployment: its service names, its passwords, and a Fernet key that may be empty.
services:
  postgres:
    image: ${POSTGRES_IMAGE}
    environment: {POSTGRES_PASSWORD_FILE: /password}
    volumes: ["./password:/password:ro"]
  airflow-scheduler:
    image: ${IMAGE_PREFIX}-airflow
    command: sh -c "sleep infinity"
    stop_signal: SIGKILL
    environment:
      AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
      AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:-}
      AIRFLOW__CORE__LOAD_EXAMPLES: "false"
      AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:airflow@postgres/airflow
      AIRFLOW_VAR_TEAM: data
    volumes: ["./dags:/opt/airflow/dags:ro"]
