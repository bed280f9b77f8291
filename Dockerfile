# The Airflow image. It keeps the official image's habits: /opt/airflow, user 50000, group 0.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

# libnss-unknown gives a name to any other AIRFLOW_UID.
RUN useradd --uid 50000 --gid 0 --home-dir /home/airflow airflow \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
        ca-certificates curl graphviz libnss-unknown openssh-client postgresql-client-17 \
        procps python3 python3-venv restic tini tzdata tzdata-legacy \
 && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/venv/bin:/usr/lib/postgresql/17/bin:$PATH \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt

# uv installs several times faster than pip, so pip installs only uv, from the same lock file.
ARG REQUIREMENTS=requirements/airflow.txt
COPY ${REQUIREMENTS} /tmp/requirements.txt
RUN python3 -m venv /opt/venv \
 && sed -n '/^uv==/,/[^\\]$/p' /tmp/requirements.txt > /tmp/uv.txt \
 && pip install --no-cache-dir --require-hashes -r /tmp/uv.txt \
 && uv pip install --quiet --python /opt/venv --no-cache --compile-bytecode --require-hashes -r /tmp/requirements.txt

COPY config/entrypoint /entrypoint
# @task.virtualenv looks for a `python` outside our own environment.
RUN chmod 755 /entrypoint \
 && ln -s /usr/bin/python3 /usr/local/bin/python \
 && install -d -o airflow -g 0 -m 2775 /home/airflow /opt/airflow /opt/airflow/logs /opt/airflow/data

# Last, so that an edit to the product installs nothing else again. The readme would only cause needless restarts.
COPY pyproject.toml LICENSE /tmp/product/
COPY src /tmp/product/src
RUN touch /tmp/product/README.md \
 && HATCH_BUILD_NO_HOOKS=true uv pip install --quiet --python /opt/venv --no-cache --no-deps --no-build-isolation \
        /tmp/product \
 && python -m compileall -q /opt/venv/lib/python3*/site-packages/stack*

ENV AIRFLOW_HOME=/opt/airflow HOME=/home/airflow LANG=C.UTF-8 PYTHONUNBUFFERED=1 \
    PYTHONPATH=/opt/airflow/plugins:/opt/airflow/config
WORKDIR /opt/airflow
USER 50000:0
ENTRYPOINT ["tini", "--", "/entrypoint"]
