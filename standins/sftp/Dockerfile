# The partner's SFTP server (the default command) and the generator of sample files (`sample-data`).
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

# Airflow's image and the stand-ins' begin with this step, word for word, so that it is built once.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
        ca-certificates openssh-client procps python3 python3-venv tini tzdata tzdata-legacy \
 && rm -rf /var/lib/apt/lists/*

# Installing the server makes host keys, which must not stay in an image.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*

# `*` matches no password, yet does not lock the account against keys as the default `!` does.
RUN useradd --uid 1000 --home-dir / --no-create-home --shell /usr/sbin/nologin --password '*' partner \
    && useradd --uid 1001 --home-dir / --no-create-home --shell /usr/sbin/nologin --password '*' reader

COPY sshd_config /etc/ssh/sshd_config
COPY bin/ /usr/local/bin/
COPY sample_data/ /opt/standin/sample_data/
RUN chmod 0755 /usr/local/bin/*

EXPOSE 22
HEALTHCHECK --interval=5s --timeout=4s --start-period=20s --retries=3 CMD ["healthcheck"]
CMD ["serve-sftp"]
