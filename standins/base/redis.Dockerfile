# Redis from Debian's packages, for machines that reach no registry.
# Like the official image, it keeps its data in /data and runs as user 999.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}
RUN groupadd --gid 999 redis \
 && useradd --system --uid 999 --gid 999 redis \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends redis-server \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o redis -g redis /data
WORKDIR /data
ENTRYPOINT ["setpriv", "--reuid", "redis", "--regid", "redis", "--clear-groups"]
CMD ["redis-server"]
