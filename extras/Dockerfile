# The programs behind the profiles tls, metrics, gateway and readers, and behind a remote worker's tunnel.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

# Of victoria-metrics only vmagent is used: see bin/serve-metrics.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates caddy curl pgbouncer prometheus promtool rsync stunnel4 tini victoria-metrics \
    && rm -rf /var/lib/apt/lists/* /usr/bin/victoria-metrics /usr/bin/vmalert* \
        /usr/bin/vmauth /usr/bin/vmbackup /usr/bin/vmctl /usr/bin/vmrestore

COPY bin/ /usr/local/bin/
COPY etc/ /etc/stack/
# A new volume takes its owner and mode from these folders.
RUN chmod 755 /usr/local/bin/* \
    && chmod -R a+rX /etc/stack \
    && install -d -o 50000 -g 0 -m 2775 /data /opt/airflow/logs

ENV HOME=/data XDG_DATA_HOME=/data XDG_CONFIG_HOME=/data
USER 50000:0
ENTRYPOINT ["tini", "--"]
