# The Airflow image. It keeps the official image's habits: /opt/airflow, user 50000, group 0.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

# Airflow's image and the stand-ins' begin with this step, word for word, so that it is built once.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
        ca-certificates openssh-client procps python3 python3-venv tini tzdata tzdata-legacy \
 && rm -rf /var/lib/apt/lists/*

# libnss-unknown gives a name to any other AIRFLOW_UID.
RUN useradd --uid 50000 --gid 0 --home-dir /home/airflow airflow \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
        curl git graphviz libnss-unknown postgresql-client-17 restic \
 && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/venv/bin:/usr/lib/postgresql/17/bin:$PATH \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt

# Docker may go through all files for each later step, so what seldom changes comes before Airflow's many files.
WORKDIR /opt/airflow
COPY src/stackops/image/dbt src/stackops/image/own-packages src/stackops/image/postgres-tools* /tmp/

# uv installs several times faster than pip, so pip installs only uv, from the same lock file.
# Some packages hold files that are not meant to compile.
COPY requirements/airflow.txt /tmp/requirements.txt
RUN python3 -m venv /opt/venv \
 && sed -n '/^uv==/,/[^\\]$/p' /tmp/requirements.txt > /tmp/uv.txt \
 && pip install --no-cache-dir --require-hashes -r /tmp/uv.txt \
 && uv pip install --quiet --python /opt/venv --no-cache --require-hashes -r /tmp/requirements.txt \
 && { python -m compileall -qq -j0 -x /tests/ /opt/venv/lib || true; }

# What the deployment adds, such as dbt. Its files are optional, since each folder has one that is always there.
ARG NEWER_POSTGRES=false
COPY requirements/airflow.txt requirements/dbt.tx[t] config/defaults.env config/image.s[h] packages.tx[t] requirements.tx[t] /tmp/own/
RUN if [ -e /tmp/own/dbt.txt ]; then sh /tmp/dbt; fi \
 && if [ "$NEWER_POSTGRES" = true ]; then sh /tmp/postgres-tools; fi \
 && sh /tmp/own-packages

# Last, so that an edit to the product installs nothing else again.
COPY pyproject.toml LICENSE src /tmp/product/
RUN sh /tmp/product/stackops/image/install

ENV PATH=$PATH:/opt/postgresql/bin
ENV AIRFLOW_HOME=/opt/airflow HOME=/home/airflow LANG=C.UTF-8 PYTHONUNBUFFERED=1 STACK_DATA_DIR=/opt/airflow/data \
    PYTHONPATH=/opt/airflow/plugins:/opt/airflow/config:/opt/airflow \
    STACK_VARIABLES_FILE=/run/secrets/airflow/variables.json
USER 50000:0
ENTRYPOINT ["tini", "--", "/entrypoint"]
