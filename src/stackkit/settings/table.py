"""Every setting. After a change, `scripts/generate` writes .env.example and the blocks in docker-compose.yml."""

from stackkit.settings.kinds import (
    CLOCK,
    COUNT,
    FLAG,
    JSON_OBJECT,
    PORT,
    POSITIVE,
    POSTGRES_URL,
    ROLE_BY_GROUP,
    SECONDS,
    TEXT,
    TIME_ZONE,
    WEB_ADDRESS,
    Kind,
    Setting,
    like,
    one_of,
)

AIRFLOW, ALERTS, BACKUP, KEEPER, VAULT = ("airflow",), ("alert",), ("backup",), ("keeper",), ("vault",)
LOGIN = ("login",)
LOGS = ("logs",)
DURATION = like(r"(\d+(\.\d+)?(h|ms|m|s))+", "a duration such as 90s or 1h30m")
FERNET = like(r"[\w+/-]{43}=", "32 bytes in URL-safe base64")
HOST_KEYS = like(r"(?s)(ssh|ecdsa)-\S+ \S+.*", "a public key such as 'ssh-ed25519 AAAA...'")
NAMES = like(r"[^\s,]+(,[^\s,]+)*", "names with commas and no spaces between them")
REDIS = like(r"rediss?://\S+", "redis://:password@host:6379/0")
REMOTE = like(r"(s3|s3\+http|sftp)://\S+", "s3://KEY:SECRET@host/bucket or sftp://user:password@host/folder")
SITE = like(
    r"(?a)https?://[^\s/?#@]+(?!/(api|auth|execution|stackkit|static|ui)(/|$))(/[\w~-][\w.~-]*)*/?",
    "an address such as https://example.com/airflow, whose path is plain words, "
    "the first not api, auth, execution, stackkit, static or ui",
)
S3 = like(r"(s3|s3\+http)://\S+", "s3://KEY:SECRET@host/bucket/folder")
SWITCH = one_of("0", "1")


def secret(name: str, meaning: str, kind: Kind = TEXT, given_to: tuple[str, ...] = VAULT) -> Setting:
    return Setting(name, kind, "", meaning, given_to, secret=True)


# fmt: off
SECTIONS: dict[str, list[Setting]] = {
    "The stack": [
        Setting("COMPOSE_PROJECT_NAME", TEXT, "", "Names the containers and volumes. Default: the folder's name."),
        Setting("COMPOSE_PROFILES", TEXT, "", "Any of flower, tls, metrics, gateway and readers, with commas between."),
        Setting("COMPOSE_COMMAND", TEXT, "", "What scripts/stack calls. Default: docker compose, else docker-compose."),
        Setting("ENV_FILE", TEXT, "", "For plain Compose, if .env is a link or elsewhere: the full path of the file."),
        Setting("AIRFLOW_PORT", PORT, "8080", "The port of the UI on this machine.", VAULT),
        Setting("AIRFLOW_URL", SITE, "", "In browsers and alerts, path and all. Default: http://localhost:AIRFLOW_PORT",
                VAULT),
        Setting("FLOWER_PORT", PORT, "5555", "The port of Flower."),
        Setting("AIRFLOW_UID", COUNT, "50000", "The user that Airflow runs as. It reads dags/, plugins/ and config/."),
        Setting("STACK_TIMEZONE", TIME_ZONE, "UTC", "Where a business day begins and ends.", AIRFLOW + BACKUP + VAULT),
        Setting("SAMPLE_DATA", FLAG, "true", "Whether made-up files are written to the SFTP stand-in.", VAULT),
        Setting("LOAD_TWINS", FLAG, "true", "Whether the test twins of DAGs are loaded.", AIRFLOW),
    ],
    "Workers": [
        Setting("WORKER_SLOTS", POSITIVE, "16", "How many tasks a worker runs at once."),
        Setting("WORKER_QUEUES", NAMES, "default,heavy", "The queues that the workers serve."),
        Setting("WORKER_STOP_TIMEOUT", DURATION, "1h", "How long a stopping worker may go on with its tasks."),
    ],
    "The profiles tls, metrics, gateway and readers": [
        Setting("TLS_HOST", TEXT, "localhost", "The name in the browser."),
        Setting("TLS_BIND", TEXT, "127.0.0.1", "To let other machines in, an address of this machine, or 0.0.0.0."),
        Setting("TLS_PORT", PORT, "8443", "The port of HTTPS."),
        Setting("TLS_CERT_FILE", TEXT, "", "The full path of your certificate chain. Without it, a local CA signs."),
        Setting("TLS_KEY_FILE", TEXT, "", "The full path of that certificate's key."),
        Setting("TLS_ACME_EMAIL", like(r"[\w.+-]+@[\w.-]+", "an email address"), "",
                "Gets a public certificate for TLS_HOST in this name, and accepts the authority's terms.",
                needs=("TLS_HOST", "TLS_BIND", "TLS_PORT")),
        Setting("TLS_ACME_URL", like(r"https://\S+", "an address that begins with https://"),
                "https://acme-v02.api.letsencrypt.org/directory", "The authority that is asked for it."),
        Setting("TLS_ACME_CA_FILE", TEXT, "", "The full path of the root certificate of a private authority."),
        Setting("PROMETHEUS_PORT", PORT, "9090", "The port of Prometheus."),
        Setting("METRICS_RETENTION_DAYS", COUNT, "15", "How long Prometheus keeps metrics."),
        Setting("GATEWAY_BIND", TEXT, "127.0.0.1", "The address at which remote workers come in."),
        Setting("GATEWAY_PORT", PORT, "8444", "The port at which they come in."),
        Setting("READER_BIND", TEXT, "127.0.0.1", "The address at which `stack warehouse-login` opens the warehouse."),
        Setting("READER_PORT", PORT, "5433", "The port at which it does."),
        Setting("TRUSTED_PROXIES", TEXT, "127.0.0.1", "Who may forward requests. scripts/stack makes it * with tls."),
        Setting("SEND_METRICS", FLAG, "false", "scripts/stack makes it true with the profile metrics."),
    ],
    "Single sign-on": [
        Setting("OIDC_ISSUER", WEB_ADDRESS, "", "The OpenID Connect provider, without /.well-known/...", LOGIN,
                needs=("OIDC_CLIENT_ID", "OIDC_CLIENT_SECRET", "OIDC_ROLES")),
        Setting("OIDC_CLIENT_ID", TEXT, "", "Airflow's name there.", LOGIN, needs=("OIDC_ISSUER",)),
        secret("OIDC_CLIENT_SECRET", "Its secret there.", given_to=LOGIN),
        Setting("OIDC_ROLES", ROLE_BY_GROUP, "",
                """Who gets in, and as what: '{"data-team": "Admin", "analysts": "Viewer"}'""", LOGIN),
        Setting("OIDC_GROUPS_CLAIM", TEXT, "groups", "The claim that holds a person's groups.", LOGIN),
        Setting("OIDC_SCOPES", NAMES, "profile,email", "What the provider is asked for, besides openid.", LOGIN),
        Setting("OIDC_CA_FILE", TEXT, "", "A private CA to trust, as a path in the container.", LOGIN),
    ],
    "Images": [
        Setting("IMAGE_PREFIX", TEXT, "airflow-stack", "Begins the name of each image that is built here."),
        Setting("BASE_IMAGE", TEXT, "debian:trixie-slim", "What those images are built from: a Debian 13."),
        Setting("POSTGRES_IMAGE", TEXT, "postgres:17.11-trixie", "The bundled Postgres. It must be a version 17."),
        Setting("REDIS_IMAGE", TEXT, "redis:8.2.9", "The bundled Redis."),
    ],
    "Secrets: generated at the first start unless set here": [
        Setting("ADMIN_USERNAME", TEXT, "admin", "The first user of the UI.", VAULT),
        secret("ADMIN_PASSWORD", "That user's password."),
        secret("FERNET_KEY", "Encrypts connections and variables.", FERNET),
        secret("JWT_SECRET", "Signs the tokens of users and tasks."),
        secret("API_SECRET_KEY", "Signs sessions, and requests for logs."),
        secret("LINK_TOKEN", "Lets tasks ask the API server how their links stand."),
        secret("POSTGRES_PASSWORD", "Of the bundled Postgres' superuser."),
        secret("METADATA_PASSWORD", "Of the role that owns Airflow's database."),
        secret("WAREHOUSE_PASSWORD", "Of the role that owns the warehouse."),
        secret("REDIS_PASSWORD", "Of the bundled Redis."),
        secret("SFTP_PRIVATE_KEY", "Airflow's key, in OpenSSH's format, with line breaks written as \\n."),
        secret("SFTP_SERVER_KEY", "The stand-in server's key, in the same format."),
    ],
    "Outside systems, in place of the bundled ones": [
        secret("METADATA_URL", "Airflow's database: postgresql://user:password@host:5432/database", POSTGRES_URL),
        secret("WAREHOUSE_URL", "The warehouse, in the same form.", POSTGRES_URL),
        Setting("NEWER_POSTGRES", one_of("true", "false"), "false",
                "Builds the tools that back up Postgres 18. scripts/stack makes it true with either URL."),
        secret("REDIS_URL", "redis://:password@host:6379/0, or rediss:// for TLS.", REDIS),
        Setting("SFTP_HOST", TEXT, "", "The partner's server.", VAULT, needs=("SFTP_USER", "SFTP_HOST_KEY")),
        Setting("SFTP_PORT", PORT, "22", "Its port.", VAULT),
        Setting("SFTP_USER", TEXT, "", "Our user there.", VAULT),
        secret("SFTP_PASSWORD", "For a server that asks for a password."),
        Setting("SFTP_HOST_KEY", HOST_KEYS, "", "Its public keys, with commas between: 'ssh-ed25519 AAAA...'", VAULT),
        Setting("DATABRICKS_HOST", TEXT, "", "The workspace.", VAULT,
                needs=("DATABRICKS_TOKEN or DATABRICKS_CLIENT_ID",)),
        secret("DATABRICKS_TOKEN", "A personal access token."),
        Setting("DATABRICKS_CLIENT_ID", TEXT, "", "Or a service principal, which logs in by OAuth.", VAULT,
                needs=("DATABRICKS_CLIENT_SECRET",)),
        secret("DATABRICKS_CLIENT_SECRET", "That principal's OAuth secret."),
        Setting("DATABRICKS_EXTRAS", JSON_OBJECT, "",
                """'{"node_type": "...", "runtime": "...", "volume": "/Volumes/main/default/airflow"}'""", VAULT),
        Setting("DATABRICKS_ALLOW_PAID_CLUSTERS", FLAG, "false",
                "Whether the samples and their twins may start clusters on a real workspace.", AIRFLOW),
    ],
    "Stand-ins": [
        Setting("SFTP_STANDIN", SWITCH, "1", "With 0 it is not started. scripts/stack sees to that with SFTP_HOST."),
        Setting("DATABRICKS_STANDIN", SWITCH, "1", "The same, with DATABRICKS_HOST."),
        Setting("DATABRICKS_CLUSTER_START_SECONDS", SECONDS, "2", "How long its clusters take to start."),
        Setting("DATABRICKS_MAX_NOTEBOOKS", POSITIVE, "4", "How many notebooks it runs at once."),
    ],
    "Files (times in seconds)": [
        Setting("INCOMING_DIR", TEXT, "./incoming", "A folder that sources read as /opt/airflow/incoming."),
        Setting("INTAKE_LOOK_TIMEOUT", SECONDS, "60", "How long a server may take to answer.", AIRFLOW),
        Setting("INTAKE_RETRIES", COUNT, "2", "How often a task tries again after an error.", AIRFLOW),
        Setting("INTAKE_RETRY_DELAY", SECONDS, "60", "The pause before it does.", AIRFLOW),
        Setting("INTAKE_WAIT_TIMEOUT", SECONDS, "3600", "How long a run waits for its file.", AIRFLOW),
        Setting("INTAKE_POLL_INTERVAL", SECONDS, "15", "How often it looks meanwhile.", AIRFLOW),
        Setting("INTAKE_SETTLE_TIME", SECONDS, "10", "How long a file must stay unchanged to count as whole.", AIRFLOW),
        Setting("INTAKE_LONG_PAST", SECONDS, "86400", "A period that ended longer ago does not wait.", AIRFLOW),
        Setting("INTAKE_WATCH_INTERVAL", COUNT, "30", "How often the keeper looks for corrections.", AIRFLOW),
        Setting("INTAKE_MAX_BYTES", POSITIVE, "2147483648", "The largest file, unpacked.", AIRFLOW),
        Setting("INTAKE_MAX_LINE_BYTES", POSITIVE, "1048576", "The longest line.", AIRFLOW),
        Setting("INTAKE_COPY_RETENTION_DAYS", COUNT, "90", "How long copies of files stay. 0: for ever.", AIRFLOW),
    ],
    "Alerts": [
        secret("ALERT_URLS", "Apprise URLs with spaces between them: Slack, Teams, PagerDuty...", given_to=ALERTS),
        secret("ALERT_WEBHOOK_URL", "A webhook that takes JSON.", WEB_ADDRESS, ALERTS),
        Setting("ALERT_SMTP_HOST", TEXT, "", "The mail server.", ALERTS, needs=("ALERT_EMAIL_TO",)),
        Setting("ALERT_SMTP_PORT", PORT, "", "Default: 587, 465 or 25, by ALERT_SMTP_SECURITY.", ALERTS),
        Setting("ALERT_SMTP_SECURITY", one_of("starttls", "tls", "none"), "starttls", "starttls, tls or none.", ALERTS),
        Setting("ALERT_SMTP_USER", TEXT, "", "The login there.", ALERTS),
        secret("ALERT_SMTP_PASSWORD", "Its password.", given_to=ALERTS),
        Setting("ALERT_EMAIL_FROM", TEXT, "airflow@localhost", "The sender.", ALERTS),
        Setting("ALERT_EMAIL_TO", TEXT, "", "The recipients, with commas between them.", ALERTS),
        Setting("ALERT_CA_FILE", TEXT, "", "A private CA to trust, as a path in the container.", ALERTS),
        secret("ALERT_HEARTBEAT_URL", "Called while all is well, for an outside monitor.", WEB_ADDRESS, ALERTS),
    ],
    "Backups and clean-up": [
        Setting("BACKUP_DIR", TEXT, "./backups", "Where backups are written."),
        Setting("BACKUP_AT", CLOCK, "03:00", "When the nightly backup is taken.", BACKUP),
        Setting("BACKUP_KEEP", COUNT, "7", "How many of those are kept. With 0, none is taken.", BACKUP),
        secret("BACKUP_REMOTE", "Where backups are also copied, encrypted: S3 or SFTP.", REMOTE, BACKUP),
        secret("BACKUP_PASSPHRASE", "Default: generated. `stack backup --passphrase` prints it.", given_to=BACKUP),
        secret("BACKUP_SSH_KEY", "For SFTP without a password: a key, with \\n for line breaks.", given_to=BACKUP),
        Setting("METADATA_RETENTION_DAYS", COUNT, "90", "How long Airflow keeps its runs. 0: for ever.", KEEPER),
        Setting("LOG_RETENTION_DAYS", COUNT, "30", "How long task logs are kept. 0: for ever.", KEEPER),
        secret("LOGS_REMOTE", "Where task logs are also kept: s3://KEY:SECRET@host/bucket/folder", S3, LOGS + VAULT),
    ],
}
# fmt: on
