ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

# Airflow's image and the stand-ins' begin with this step, word for word, so that it is built once.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
        ca-certificates openssh-client procps python3 python3-venv tini tzdata tzdata-legacy \
 && rm -rf /var/lib/apt/lists/*

# Group 0 may read the token.
RUN useradd --uid 50001 --gid 0 --no-create-home --home-dir /tmp databricks \
    && install --directory --owner databricks --group 0 --mode 0770 /var/lib/databricks \
    && ln --symbolic /var/lib/databricks/volumes /Volumes

COPY requirements.txt /opt/standin/
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --no-compile --require-hashes --requirement /opt/standin/requirements.txt \
    && /opt/venv/bin/python -m compileall -q -x /tests/ /opt/venv/lib

COPY databricks_standin /opt/standin/databricks_standin
RUN chmod -R a+rX /opt/standin

# One BLAS thread, because notebooks are forked from a process that has imported NumPy.
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONPATH=/opt/standin \
    PYTHONUNBUFFERED=1 \
    LANG=C.UTF-8 \
    OPENBLAS_NUM_THREADS=1 \
    RUST_LOG=error

USER databricks
EXPOSE 8000

# Bash alone: starting Python every few seconds would be most of the idle CPU.
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["bash", "-c", \
    "[[ $DATABRICKS_HOST ]] || { exec 3<>/dev/tcp/127.0.0.1/8000 && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && read -r status <&3 && [[ $status == *200* ]]; }"]

ENTRYPOINT ["tini", "--"]
CMD ["python", "-m", "databricks_standin"]
