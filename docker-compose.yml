# Airflow 3 on Celery, Postgres and Redis. `docker compose up` needs no step before it.
# Settings: .env.example. Airflow's configuration: config/defaults.env, and yours in config/airflow.env.

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-health: &health
  interval: 20s
  timeout: 30s
  retries: 3
  start_period: 5m

x-build-args: &build-args
  BASE_IMAGE: ${BASE_IMAGE:-debian:trixie-slim}

x-airflow-settings: &airflow-settings  # From the settings table.
  STACK_TIMEZONE: ${STACK_TIMEZONE:-UTC}
  LOAD_TWINS: ${LOAD_TWINS:-true}
  DATABRICKS_ALLOW_PAID_CLUSTERS: ${DATABRICKS_ALLOW_PAID_CLUSTERS:-false}
  INTAKE_LOOK_TIMEOUT: ${INTAKE_LOOK_TIMEOUT:-60}
  INTAKE_RETRIES: ${INTAKE_RETRIES:-2}
  INTAKE_RETRY_DELAY: ${INTAKE_RETRY_DELAY:-60}
  INTAKE_WAIT_TIMEOUT: ${INTAKE_WAIT_TIMEOUT:-3600}
  INTAKE_POLL_INTERVAL: ${INTAKE_POLL_INTERVAL:-15}
  INTAKE_SETTLE_TIME: ${INTAKE_SETTLE_TIME:-10}
  INTAKE_LONG_PAST: ${INTAKE_LONG_PAST:-86400}
  INTAKE_WATCH_INTERVAL: ${INTAKE_WATCH_INTERVAL:-30}
  INTAKE_MAX_BYTES: ${INTAKE_MAX_BYTES:-2147483648}
  INTAKE_MAX_LINE_BYTES: ${INTAKE_MAX_LINE_BYTES:-1048576}
  INTAKE_COPY_RETENTION_DAYS: ${INTAKE_COPY_RETENTION_DAYS:-90}

x-alert-settings: &alert-settings  # From the settings table.
  ALERT_URLS: ${ALERT_URLS:-}
  ALERT_WEBHOOK_URL: ${ALERT_WEBHOOK_URL:-}
  ALERT_SMTP_HOST: ${ALERT_SMTP_HOST:-}
  ALERT_SMTP_PORT: ${ALERT_SMTP_PORT:-}
  ALERT_SMTP_SECURITY: ${ALERT_SMTP_SECURITY:-starttls}
  ALERT_SMTP_USER: ${ALERT_SMTP_USER:-}
  ALERT_SMTP_PASSWORD: ${ALERT_SMTP_PASSWORD:-}
  ALERT_EMAIL_FROM: ${ALERT_EMAIL_FROM:-airflow@localhost}
  ALERT_EMAIL_TO: ${ALERT_EMAIL_TO:-}
  ALERT_CA_FILE: ${ALERT_CA_FILE:-}
  ALERT_HEARTBEAT_URL: ${ALERT_HEARTBEAT_URL:-}

x-login-settings: &login-settings  # From the settings table.
  OIDC_ISSUER: ${OIDC_ISSUER:-}
  OIDC_CLIENT_ID: ${OIDC_CLIENT_ID:-}
  OIDC_CLIENT_SECRET: ${OIDC_CLIENT_SECRET:-}
  OIDC_ROLES: ${OIDC_ROLES:-}
  OIDC_GROUPS_CLAIM: ${OIDC_GROUPS_CLAIM:-groups}
  OIDC_SCOPES: ${OIDC_SCOPES:-profile,email}
  OIDC_CA_FILE: ${OIDC_CA_FILE:-}

x-keeper-settings: &keeper-settings  # From the settings table.
  METADATA_RETENTION_DAYS: ${METADATA_RETENTION_DAYS:-90}
  LOG_RETENTION_DAYS: ${LOG_RETENTION_DAYS:-30}

x-logs-settings: &logs-settings  # From the settings table.
  LOGS_REMOTE: ${LOGS_REMOTE:-}

x-backup-settings: &backup-settings  # From the settings table.
  STACK_TIMEZONE: ${STACK_TIMEZONE:-UTC}
  BACKUP_AT: ${BACKUP_AT:-03:00}
  BACKUP_KEEP: ${BACKUP_KEEP:-7}
  BACKUP_REMOTE: ${BACKUP_REMOTE:-}
  BACKUP_PASSPHRASE: ${BACKUP_PASSPHRASE:-}
  BACKUP_SSH_KEY: ${BACKUP_SSH_KEY:-}

x-vault-settings: &vault-settings  # From the settings table.
  AIRFLOW_PORT: ${AIRFLOW_PORT:-8080}
  AIRFLOW_URL: ${AIRFLOW_URL:-}
  STACK_TIMEZONE: ${STACK_TIMEZONE:-UTC}
  SAMPLE_DATA: ${SAMPLE_DATA:-true}
  ADMIN_USERNAME: ${ADMIN_USERNAME:-admin}
  ADMIN_PASSWORD: ${ADMIN_PASSWORD:-}
  FERNET_KEY: ${FERNET_KEY:-}
  JWT_SECRET: ${JWT_SECRET:-}
  API_SECRET_KEY: ${API_SECRET_KEY:-}
  LINK_TOKEN: ${LINK_TOKEN:-}
  POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
  METADATA_PASSWORD: ${METADATA_PASSWORD:-}
  WAREHOUSE_PASSWORD: ${WAREHOUSE_PASSWORD:-}
  REDIS_PASSWORD: ${REDIS_PASSWORD:-}
  SFTP_PRIVATE_KEY: ${SFTP_PRIVATE_KEY:-}
  SFTP_SERVER_KEY: ${SFTP_SERVER_KEY:-}
  METADATA_URL: ${METADATA_URL:-}
  WAREHOUSE_URL: ${WAREHOUSE_URL:-}
  REDIS_URL: ${REDIS_URL:-}
  SFTP_HOST: ${SFTP_HOST:-}
  SFTP_PORT: ${SFTP_PORT:-22}
  SFTP_USER: ${SFTP_USER:-}
  SFTP_PASSWORD: ${SFTP_PASSWORD:-}
  SFTP_HOST_KEY: ${SFTP_HOST_KEY:-}
  DATABRICKS_HOST: ${DATABRICKS_HOST:-}
  DATABRICKS_TOKEN: ${DATABRICKS_TOKEN:-}
  DATABRICKS_CLIENT_ID: ${DATABRICKS_CLIENT_ID:-}
  DATABRICKS_CLIENT_SECRET: ${DATABRICKS_CLIENT_SECRET:-}
  DATABRICKS_EXTRAS: ${DATABRICKS_EXTRAS:-}
  LOGS_REMOTE: ${LOGS_REMOTE:-}

x-airflow-environment: &airflow-environment
  <<: *airflow-settings
  AIRFLOW_CONFIG: /run/secrets/airflow/airflow.cfg
  PGSERVICEFILE: /run/secrets/airflow/pg_service.conf
  SALES_CLOSED_DAYS: ${SALES_CLOSED_DAYS:-}  # For the samples.

x-metrics-settings: &metrics-settings
  AIRFLOW__METRICS__OTEL_ON: ${SEND_METRICS:-false}
  AIRFLOW__METRICS__LEGACY_NAMES_ON: "false"  # They repeat each metric with its labels in the name.
  OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: http://prometheus:8429/opentelemetry/v1/metrics
  OTEL_METRIC_EXPORT_INTERVAL: "15000"

x-mounts:  # With z, SELinux lets the containers read a folder.
  - &dags ./dags:/opt/airflow/dags:ro,z
  - &include ./include:/opt/airflow/include:ro,z
  - &plugins ./plugins:/opt/airflow/plugins:ro,z
  - &config ./config:/opt/airflow/config:ro,z
  - &logs airflow-logs:/opt/airflow/logs
  - &backups ${BACKUP_DIR:-./backups}:/backups:z
  - &incoming ${INCOMING_DIR:-./incoming}:/opt/airflow/incoming:ro,z
  - &sftp-files sftp-data:/files/sftp
  - &data-files airflow-data:/files/data
  # For the names in .env that this file cannot know. Compose cannot mount a file that may be absent, only its folder.
  - &deployment .:/deployment:ro
  - &env-file ${ENV_FILE:-/dev/null}:/run/env-file:ro
  # Services leave alerts and signs of life in these two, for the keeper.
  - &spool alert-spool:/run/alerts
  - &marks service-health:/run/health
  # Each group of services gets its own share of the secrets: see docs/security.md.
  - &control-secrets secrets-control:/run/secrets/airflow:ro
  - &runtime-secrets secrets-runtime:/run/secrets/airflow:ro

x-image: &image
  <<: *service
  image: ${IMAGE_PREFIX:-airflow-stack}-airflow
  pull_policy: never

x-airflow: &airflow
  <<: *image
  user: "${AIRFLOW_UID:-50000}:0"
  cap_drop: [ALL]
  env_file: [config/defaults.env, config/airflow.env]
  environment: *airflow-environment
  depends_on:
    airflow-init: {condition: service_completed_successfully}

x-extras: &extras
  <<: *service
  build: {context: extras, args: *build-args}
  pull_policy: never
  user: "${AIRFLOW_UID:-50000}:0"
  cap_drop: [ALL]

# Probes for src/stackops/image/healthcheck, which also ends a service that hangs, so that Docker starts it again.
# True while this container's Airflow job is writing its heartbeat to the metadata database.
x-heartbeat: &heartbeat >-
  psql service=metadata -XAtc "SELECT 'alive' FROM job WHERE hostname = '$$HOSTNAME'
  AND state = 'running' AND latest_heartbeat > now() - interval '30 seconds'" | grep -q alive
# True while the process keeps touching /tmp/alive, which it does after each good round.
x-alive: &alive 'find /tmp/alive -newermt "-60 seconds" | grep -q alive'

services:
  # ---- Before anything else ----

  # Generates the secrets once, and hands each service its share.
  secrets:
    <<: *image
    build: {context: ., args: {<<: *build-args, NEWER_POSTGRES: "${NEWER_POSTGRES:-false}"}}
    command: python -m stackops.secrets
    restart: "no"
    user: "0:0"
    network_mode: none
    security_opt: &unlabelled [no-new-privileges:true, label:disable]  # SELinux need not relabel the whole folder.
    environment:
      <<: *vault-settings
      STACK_VERSION: 0.2.0  # Compose does not rebuild an image of an earlier release by itself.
    volumes:
      - *deployment
      - *env-file
      - *marks
      - vault:/vault
      - postgres-data:/postgres-data:ro
      - secrets-control:/shares/control
      - secrets-runtime:/shares/runtime
      - secrets-worker:/shares/worker
      - secrets-postgres:/shares/postgres
      - secrets-redis:/shares/redis
      - secrets-sftp:/shares/sftp
      - secrets-databricks:/shares/databricks
      - secrets-gateway:/shares/gateway

  # Creates the databases, backs up before an upgrade, migrates, and writes the users and connections.
  # It starts as root to write that backup, and runs Airflow as AIRFLOW_UID.
  airflow-init:
    <<: *airflow
    command: python -m stackops.init
    restart: "no"
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, SETUID, SETGID]
    environment:
      <<: *airflow-environment
      AIRFLOW_UID: ${AIRFLOW_UID:-50000}
    volumes:
      - *dags
      - ./include:/opt/airflow/include:z  # If Docker has just made it, it is given to the owner of dags/.
      - *plugins
      - *config
      - *logs
      - *backups
      - *control-secrets
      - vault:/vault
      - *sftp-files
      - *data-files
      - &readers-share secrets-readers:/shares/readers
    depends_on:
      postgres: {condition: service_started}
      redis: {condition: service_started}

  # ---- Storage ----

  postgres:
    <<: *service
    image: ${POSTGRES_IMAGE:-postgres:17.11-trixie}
    # A restore drops and creates every table in one transaction.
    command: postgres -c max_connections=200 -c max_locks_per_transaction=512
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres/password
    volumes: ["postgres-data:/var/lib/postgresql/data", "secrets-postgres:/run/secrets/postgres:ro"]
    shm_size: 256m
    stop_grace_period: 1m
    healthcheck:
      <<: *health
      # Over TCP: during the first start a temporary server answers on the socket.
      test: [CMD, /usr/lib/postgresql/17/bin/pg_isready, -q, -h, 127.0.0.1, -U, postgres]
    depends_on: &after-secrets
      secrets: {condition: service_completed_successfully}

  redis:
    <<: *service
    image: ${REDIS_IMAGE:-redis:8.2.9}
    command: redis-server /run/secrets/redis/redis.conf --hz 2  # Its chores need not run ten times a second.
    volumes: ["redis-data:/data", "secrets-redis:/run/secrets/redis:ro", *marks]
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - >-
          REDISCLI_AUTH=$$(cat /run/secrets/redis/password) redis-cli ping | grep -q PONG
          && { touch /run/health/redis || true; }
    depends_on: *after-secrets

  # ---- Airflow ----

  airflow-apiserver:
    <<: *airflow
    command: api-server --proxy-headers
    environment:
      <<: [*airflow-environment, *login-settings, *logs-settings]
      STACK_SERVICE: apiserver
      FORWARDED_ALLOW_IPS: ${TRUSTED_PROXIES:-127.0.0.1}
      AIRFLOW__FAB__UPDATE_FAB_PERMS: "false"  # airflow-init has done that, and it takes seconds.
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    volumes: [*include, *plugins, *config, *logs, *control-secrets, *spool, *marks]
    healthcheck:
      <<: *health
      test:
        - CMD
        - healthcheck
        - airflow-apiserver
        - needs-postgres
        - curl -sf http://localhost:8080/api/v2/monitor/health | grep -q '"metadatabase":{"status":"healthy"'

  airflow-scheduler:
    <<: *airflow
    command: scheduler --skip-serve-logs
    environment:
      <<: [*airflow-environment, *metrics-settings]
      STACK_SERVICE: scheduler
    volumes: [*dags, *include, *plugins, *config, *logs, *control-secrets, *spool, *marks]
    healthcheck: {<<: *health, test: [CMD, healthcheck, airflow-scheduler, needs-postgres, *heartbeat]}

  airflow-dag-processor:
    <<: *airflow
    command: dag-processor
    environment:
      <<: [*airflow-environment, *metrics-settings]
      STACK_SERVICE: dag-processor
    volumes: [*dags, *include, *plugins, *config, *logs, *runtime-secrets, *spool, *marks]
    healthcheck: {<<: *health, test: [CMD, healthcheck, airflow-dag-processor, needs-postgres, *heartbeat]}

  airflow-triggerer:
    <<: *airflow
    command: triggerer --skip-serve-logs
    environment:
      <<: [*airflow-environment, *metrics-settings]
      STACK_SERVICE: triggerer
    volumes: [*include, *plugins, *config, *logs, *runtime-secrets, *spool, *marks, *incoming]
    healthcheck: {<<: *health, test: [CMD, healthcheck, airflow-triggerer, needs-postgres, *heartbeat]}

  # Scale with `--scale airflow-worker=N`. Workers hold no credentials for the metadata database.
  airflow-worker:
    <<: *airflow
    command: >-
      celery worker --queues ${WORKER_QUEUES:-default,heavy} --autoscale ${WORKER_SLOTS:-16},0
      --without-mingle --without-gossip --skip-serve-logs
    environment:
      <<: *airflow-environment
      AIRFLOW__CELERY__WORKER_CONCURRENCY: ${WORKER_SLOTS:-16}
    volumes:
      - *dags
      - *include
      - *plugins
      - *config
      - *logs
      - airflow-data:/opt/airflow/data
      - secrets-worker:/run/secrets/airflow:ro
      - *spool
      - *marks
      - *incoming
    stop_grace_period: ${WORKER_STOP_TIMEOUT:-1h}  # A stopping worker lets its tasks finish.
    healthcheck: {<<: *health, test: [CMD, healthcheck, airflow-worker, pulses, *alive]}
    depends_on:  # For the order of stopping: those tasks still need these. Compose 1 heeds only what is named here.
      airflow-apiserver: {condition: service_started}
      airflow-init: {condition: service_completed_successfully}
      postgres: {condition: service_started}
      redis: {condition: service_started}
      sftp: {condition: service_started}
      databricks: {condition: service_started}

  # Runs stale days again, watches for late and changed files, and cleans up.
  airflow-keeper:
    <<: *airflow
    command: python -m stackops.keeper
    environment:
      <<: [*airflow-environment, *alert-settings, *keeper-settings, *logs-settings]
    volumes: [*dags, *include, *plugins, *config, *logs, *runtime-secrets, *spool, *marks, "${INCOMING_DIR:-./incoming}:/opt/airflow/incoming:z"]
    healthcheck: {<<: *health, test: [CMD, healthcheck, airflow-keeper, needs-postgres, pulses, *alive]}

  # Takes the nightly backups, and serves the commands of scripts/stack that need secrets.
  # It runs no Airflow code, and is root only so that a backup can belong to the folder's owner.
  backup:
    <<: *image
    command: python -m stackops.backup nightly
    user: "0:0"
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    environment: *backup-settings
    volumes: [*config, *backups, "vault:/vault", *sftp-files, *data-files, *spool, *marks, *readers-share]
    healthcheck: {<<: *health, test: [CMD, healthcheck, backup, *alive]}
    depends_on:
      airflow-init: {condition: service_completed_successfully}

  # docker compose run --rm airflow-cli airflow dags list
  airflow-cli:
    <<: *airflow
    profiles: [debug]
    command: airflow --help
    restart: "no"
    volumes: [*dags, *include, *plugins, *config, *logs, *control-secrets, "airflow-data:/opt/airflow/data", *incoming]

  # `scripts/stack run`. It starts as root to read the vault, and runs the DAG as AIRFLOW_UID, which cannot.
  airflow-run:
    <<: *image
    profiles: [debug]
    command: python -m stackops.run.enter python -m stackops.run --help
    restart: "no"
    user: "0:0"
    cap_drop: [ALL]
    cap_add: [DAC_OVERRIDE, KILL, SETUID]
    env_file: [config/defaults.env, config/airflow.env]
    environment:
      <<: *airflow-environment
      AIRFLOW_UID: ${AIRFLOW_UID:-50000}
    volumes: [*dags, *include, *plugins, *config, "airflow-data:/opt/airflow/data", *incoming, "vault:/vault:ro"]

  # `scripts/stack up` tries new settings and migrations here, before it stops anything.
  rehearsal:
    <<: *image
    profiles: [debug]
    command: python -m stackops.init.rehearsal
    restart: "no"
    user: "0:0"
    security_opt: *unlabelled
    environment:
      <<: *vault-settings
      AIRFLOW_UID: ${AIRFLOW_UID:-50000}
    volumes: [*dags, *include, *plugins, *config, "vault:/vault:ro", *deployment, *env-file]

  # COMPOSE_PROFILES=flower in .env
  flower:
    <<: *airflow
    profiles: [flower]
    command: celery flower --flower-conf /run/secrets/airflow/flower_config.py
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:5555"]
    volumes: [*include, *plugins, *config, *control-secrets, *marks]
    healthcheck:
      <<: *health
      test: [CMD, healthcheck, flower, "curl -sf http://localhost:5555/healthcheck"]

  # ---- Off unless named in COMPOSE_PROFILES: see docs/growing.md ----

  # HTTPS in front of the UI.
  proxy:
    <<: *extras
    image: ${IMAGE_PREFIX:-airflow-stack}-proxy
    profiles: [tls]
    command: serve-proxy
    environment:
      AIRFLOW_URL: ${AIRFLOW_URL:-}
      TLS_HOST: ${TLS_HOST:-localhost}
      TLS_ACME_EMAIL: ${TLS_ACME_EMAIL:-}
      TLS_ACME_URL: ${TLS_ACME_URL:-https://acme-v02.api.letsencrypt.org/directory}
    ports: ["${TLS_BIND:-127.0.0.1}:${TLS_PORT:-8443}:8443"]
    volumes:
      - *marks
      - proxy-data:/data
      - ${TLS_CERT_FILE:-/dev/null}:/run/certificate/cert.pem:ro
      - ${TLS_KEY_FILE:-/dev/null}:/run/certificate/key.pem:ro
      - ${TLS_ACME_CA_FILE:-/dev/null}:/run/certificate/authority.pem:ro
    healthcheck:
      <<: *health
      test: [CMD-SHELL, 'curl -skf --connect-to ::127.0.0.1: https://$$TLS_HOST:8443/proxy-health && { touch /run/health/proxy || true; }']

  prometheus:
    <<: *extras
    image: ${IMAGE_PREFIX:-airflow-stack}-prometheus
    profiles: [metrics]
    command: serve-metrics --storage.tsdb.retention.time=${METRICS_RETENTION_DAYS:-15}d
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["prometheus-data:/data", *marks]
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - >-
          curl -sf --fail-early http://127.0.0.1:9090/-/ready http://127.0.0.1:8429/health
          && { touch /run/health/prometheus || true; }

  # The one port through which workers on other machines come in.
  gateway:
    <<: *extras
    image: ${IMAGE_PREFIX:-airflow-stack}-gateway
    profiles: [gateway]
    command: serve-gateway
    ports: ["${GATEWAY_BIND:-127.0.0.1}:${GATEWAY_PORT:-8444}:8444"]
    volumes: [*logs, "secrets-gateway:/run/secrets/tunnel:ro", *marks]
    healthcheck:
      <<: *health
      # Both programs listen. 20FC is the port 8444; a connection without a certificate would fill the log.
      test:
        - CMD-SHELL
        - >-
          grep -q ":20FC 0*:0000 0A" /proc/net/tcp && rsync rsync://127.0.0.1:8730/
          && { touch /run/health/gateway || true; }
    depends_on: *after-secrets

  # The warehouse's port, for the read-only logins of `scripts/stack warehouse-login` alone.
  readers:
    <<: *extras
    image: ${IMAGE_PREFIX:-airflow-stack}-readers
    profiles: [readers]
    command: serve-readers
    environment:
      READER_BIND: ${READER_BIND:-127.0.0.1}
    ports: ["${READER_BIND:-127.0.0.1}:${READER_PORT:-5433}:5432"]
    volumes: ["secrets-readers:/run/secrets/readers:ro", *marks]
    stop_signal: SIGQUIT  # It would otherwise wait for every client to leave.
    healthcheck:
      <<: *health
      interval: 5s
      # 1538 is the port 5432.
      test: [CMD-SHELL, 'grep -q ":1538 0*:0000 0A" /proc/net/tcp && { touch /run/health/readers || true; }']
    depends_on:
      airflow-init: {condition: service_completed_successfully}

  # ---- Stand-ins for the outside world ----

  # The partner's server.
  sftp:
    <<: *service
    image: ${IMAGE_PREFIX:-airflow-stack}-sftp
    build: {context: standins/sftp, args: *build-args}
    pull_policy: never
    deploy: &sftp-standin {replicas: "${SFTP_STANDIN:-1}"}
    environment:
      SFTP_HOST: ${SFTP_HOST:-}
    healthcheck: *health  # The stand-ins bring their own probes.
    volumes: &sftp-volumes ["sftp-data:/srv/sftp", "secrets-sftp:/run/secrets/sftp:ro"]
    depends_on: *after-secrets

  # Writes made-up files to that server, until a real one arrives.
  sample-data:
    <<: *service
    image: ${IMAGE_PREFIX:-airflow-stack}-sftp
    pull_policy: never
    command: sample-data serve
    deploy: *sftp-standin
    network_mode: none
    environment:
      SAMPLE_DATA: ${SAMPLE_DATA:-}
      STACK_TIMEZONE: ${STACK_TIMEZONE:-}
    healthcheck: *health
    volumes: *sftp-volumes
    depends_on: [sftp]

  # A local Databricks workspace that runs the notebooks.
  databricks:
    <<: *service
    image: ${IMAGE_PREFIX:-airflow-stack}-databricks
    build: {context: standins/databricks, args: *build-args}
    pull_policy: never
    deploy: {replicas: "${DATABRICKS_STANDIN:-1}"}
    # The shell chooses the address of the run pages, since Compose 1 misreads a default within a default.
    command:
      - sh
      - -c
      - >-
        url=$${AIRFLOW_URL:-http://localhost:$$AIRFLOW_PORT};
        export DATABRICKS_STANDIN_URL="$${url%/}/stackkit/databricks";
        exec python -m databricks_standin
    environment:
      AIRFLOW_PORT: ${AIRFLOW_PORT:-8080}
      AIRFLOW_URL: ${AIRFLOW_URL:-}
      DATABRICKS_HOST: ${DATABRICKS_HOST:-}
      DATABRICKS_CLUSTER_START_SECONDS: ${DATABRICKS_CLUSTER_START_SECONDS:-}
      DATABRICKS_MAX_NOTEBOOKS: ${DATABRICKS_MAX_NOTEBOOKS:-}
    healthcheck: *health
    volumes: ["databricks-data:/var/lib/databricks", "secrets-databricks:/run/secrets/databricks:ro"]
    depends_on: *after-secrets

volumes:
  postgres-data:
  redis-data:
  airflow-logs:
  airflow-data:
  sftp-data:
  databricks-data:
  proxy-data:
  prometheus-data:
  alert-spool:
  service-health:
  vault:
  secrets-control:
  secrets-runtime:
  secrets-worker:
  secrets-postgres:
  secrets-redis:
  secrets-sftp:
  secrets-databricks:
  secrets-gateway:
  secrets-readers:
