# Turns our stack into the baseline: the commands, probes and start order of Airflow's own Compose file.
x-probe: &probe {interval: 30s, timeout: 10s, retries: 5, start_period: 30s}
x-untuned: &untuned {STACK_SERVICE: ""}
x-few-plugins: &few-plugins ["./entry_points.txt:OUR_ENTRY_POINTS:ro"]

services:
  postgres:
    healthcheck: {interval: 10s}
  redis:
    command: redis-server /run/secrets/redis/redis.conf --appendonly no
    healthcheck: {interval: 10s}
  airflow-init:
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
  airflow-apiserver:
    volumes: *few-plugins
    environment: {<<: *untuned, AIRFLOW__FAB__UPDATE_FAB_PERMS: "true"}
    healthcheck:
      <<: *probe
      test: [CMD, curl, --fail, "http://localhost:8080/api/v2/monitor/health"]
  airflow-scheduler:
    volumes: *few-plugins
    command: scheduler
    environment: *untuned
    healthcheck:
      <<: *probe
      test: [CMD, curl, --fail, "http://localhost:8974/health"]
  airflow-dag-processor:
    volumes: *few-plugins
    environment: *untuned
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, 'airflow jobs check --job-type DagProcessorJob --hostname "$$HOSTNAME"']
  airflow-triggerer:
    volumes: *few-plugins
    command: triggerer
    environment: *untuned
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, 'airflow jobs check --job-type TriggererJob --hostname "$$HOSTNAME"']
  airflow-worker:
    command: celery worker
    # A stock task does not pay for loading our plugins.
    environment: {AIRFLOW__CORE__PLUGINS_FOLDER: /nowhere}
    volumes: ["/dev/null:OUR_ENTRY_POINTS:ro"]
    depends_on:
      airflow-apiserver: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test:
        - CMD-SHELL
        - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -d "celery@$$HOSTNAME"
  airflow-keeper:
    deploy: {replicas: 0}
