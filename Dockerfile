# The Airflow image. It keeps the official image's habits: /opt/airflow, user 50000, group 0.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

# libnss-unknown gives a name to any other AIRFLOW_UID.
RUN useradd --uid 50000 --gid 0 --home-dir /home/airflow airflow \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
        ca-certificates curl git graphviz libnss-unknown openssh-client postgresql-client-17 \
        procps python3 python3-venv restic tini tzdata tzdata-legacy \
 && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/venv/bin:/usr/lib/postgresql/17/bin:$PATH \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt

# uv installs several times faster than pip, so pip installs only uv, from the same lock file.
COPY requirements/airflow.txt /tmp/requirements.txt
RUN python3 -m venv /opt/venv \
 && sed -n '/^uv==/,/[^\\]$/p' /tmp/requirements.txt > /tmp/uv.txt \
 && pip install --no-cache-dir --require-hashes -r /tmp/uv.txt \
 && uv pip install --quiet --python /opt/venv --no-cache --compile-bytecode --require-hashes -r /tmp/requirements.txt

# dbt, where there is a lock file for it, in an environment of its own. The other file makes it optional.
COPY requirements/airflow.txt requirements/dbt.tx[t] /tmp/locks/
COPY src/stackops/image/dbt /tmp/
RUN if [ -e /tmp/locks/dbt.txt ]; then sh /tmp/dbt; fi

# What the deployment adds. Each of its files is optional, since defaults.env is always there.
ARG NEWER_POSTGRES=false
COPY src/stackops/image/postgres-tools src/stackops/image/postgres-tools.txt src/stackops/image/own-packages /tmp/
COPY config/defaults.env config/image.s[h] packages.tx[t] requirements.tx[t] /tmp/own/
RUN if [ "$NEWER_POSTGRES" = true ]; then sh /tmp/postgres-tools; fi \
 && sh /tmp/own-packages

# Last, so that an edit to the product installs nothing else again.
COPY pyproject.toml LICENSE /tmp/product/
COPY src /tmp/product/src
RUN sh /tmp/product/src/stackops/image/install

ENV PATH=$PATH:/opt/postgresql/bin
ENV AIRFLOW_HOME=/opt/airflow HOME=/home/airflow LANG=C.UTF-8 PYTHONUNBUFFERED=1 STACK_DATA_DIR=/opt/airflow/data \
    PYTHONPATH=/opt/airflow/plugins:/opt/airflow/config:/opt/airflow \
    STACK_VARIABLES_FILE=/run/secrets/airflow/variables.json
WORKDIR /opt/airflow
USER 50000:0
ENTRYPOINT ["tini", "--", "/entrypoint"]
