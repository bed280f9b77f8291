# A worker on another machine. `scripts/stack join FILE` writes .env and starts it: see docs/growing.md.

x-service: &service
  pull_policy: never
  restart: unless-stopped
  user: "${AIRFLOW_UID:-50000}:0"
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-health: &health {interval: 20s, timeout: 30s, start_period: 2m}
# True while the worker reaches Redis, or the tunnel delivers logs.
x-alive: &alive 'find /tmp/alive -newermt "-60 seconds" | grep -q alive'

x-build-args: &build-args
  BASE_IMAGE: ${BASE_IMAGE:-debian:trixie-slim}

services:
  airflow-worker:
    <<: *service
    image: ${IMAGE_PREFIX:-airflow-stack}-airflow
    build: {context: .., args: *build-args}
    command: >-
      celery worker --queues ${WORKER_QUEUES} --autoscale ${WORKER_SLOTS:-16},0
      --without-mingle --without-gossip --skip-serve-logs
    env_file: [../config/defaults.env, ../config/airflow.env, .env]
    environment:
      AIRFLOW_CONFIG: /run/secrets/airflow/airflow.cfg
      AIRFLOW__CELERY__WORKER_CONCURRENCY: ${WORKER_SLOTS:-16}
    volumes:
      - ../dags:/opt/airflow/dags:ro,z
      - ../include:/opt/airflow/include:ro,z
      - ../plugins:/opt/airflow/plugins:ro,z
      - ../config:/opt/airflow/config:ro,z
      - ${INCOMING_DIR:-../incoming}:/opt/airflow/incoming:ro,z
      - airflow-logs:/opt/airflow/logs
      - airflow-data:/opt/airflow/data
      - secrets-worker:/run/secrets/airflow:ro
    stop_grace_period: ${WORKER_STOP_TIMEOUT:-1h}
    healthcheck: {<<: *health, test: [CMD, healthcheck, airflow-worker, pulses, *alive]}
    depends_on: [tunnel]

  # Answers to the names of the main machine's services, and carries each connection there.
  tunnel:
    <<: *service
    image: ${IMAGE_PREFIX:-airflow-stack}-tunnel
    build: {context: ../extras, args: *build-args}
    command: serve-tunnel
    environment:
      GATEWAY_HOST: ${GATEWAY_HOST}
      GATEWAY_PORT: ${GATEWAY_PORT}
    networks:
      default:
        aliases: [airflow-apiserver, redis, postgres, sftp, databricks]
    volumes: ["airflow-logs:/opt/airflow/logs", "secrets-tunnel:/run/secrets/tunnel:ro"]
    healthcheck: {<<: *health, test: [CMD-SHELL, *alive]}
    stop_grace_period: 1m

  # Run once by `join`: puts the invitation's secrets into their volumes.
  accept:
    image: ${IMAGE_PREFIX:-airflow-stack}-airflow
    pull_policy: never
    profiles: [join]
    command: python -m stackops.secrets.invitation accept
    user: "0:0"
    network_mode: none
    volumes: ["secrets-worker:/shares/worker", "secrets-tunnel:/shares/tunnel"]

volumes:
  airflow-logs:
  airflow-data:
  secrets-worker:
  secrets-tunnel:
