# Postgres from Debian's packages, for machines that reach no registry.
# It matches the official image in the little that docker-compose.yml relies on.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}
ENV PATH=/usr/lib/postgresql/17/bin:$PATH PGDATA=/var/lib/postgresql/data LANG=en_US.utf8
STOPSIGNAL SIGINT
ENTRYPOINT ["postgres-entrypoint"]
CMD ["postgres"]
COPY postgres-entrypoint /usr/local/bin/
# Last, since Docker may go through all files for each later step.
RUN chmod 755 /usr/local/bin/postgres-entrypoint \
 && groupadd --gid 999 postgres \
 && useradd --system --uid 999 --gid 999 --home-dir /var/lib/postgresql postgres \
 && mkdir -p /etc/postgresql-common/createcluster.d \
 && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.d/none.conf \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends postgresql-17 locales \
 && localedef -i en_US -f UTF-8 en_US.utf8 \
 && rm -rf /var/lib/apt/lists/*
