"""The health check in a real container, with Docker's restart policy and a real Postgres."""

from urllib.parse import urlsplit

from support.containers import container, docker, image
from support.isolation import ROOT
from support.waiting import wait_until

SERVICE = """
rm -f /tmp/pulse /tmp/started /tmp/misses; echo $$ > /tmp/service.pid
while true; do touch /tmp/pulse; sleep 0.2; done
"""
CHECK = "PATH=/usr/lib/postgresql/17/bin:$PATH; sh /healthcheck svc needs-postgres pulses true && echo >> /tmp/checks"


def test_a2_a_frozen_process_is_restarted_but_not_while_postgres_is_away(postgres_container, postgres):
    server, _ = postgres_container
    options = [
        *("--init", "--restart=unless-stopped", "--entrypoint=sh", "--cap-drop=ALL", "--user=50000:0"),
        *(f"--network=container:{server.id}", "--health-interval=100ms"),
        f"--health-cmd={CHECK}",
    ]
    environment = {"PGSERVICEFILE": "/tmp/service.conf", "PGPASSWORD": urlsplit(postgres).password}
    script = {ROOT / "src/stackops/image/healthcheck": "/healthcheck:ro"}
    with container(image("postgres"), "-c", SERVICE, env=environment, volumes=script, options=options) as service:

        def restarts():
            return int(docker("inspect", "--format={{.RestartCount}}", service.id))

        def checks():
            return int(service.exec("sh", "-c", "cat /tmp/checks | wc -l"))

        def use_database(name):
            service.exec(
                "tee", "/tmp/service.conf", input=f"[metadata]\nhost=127.0.0.1\nuser=postgres\ndbname={name}\n"
            )

        use_database("one_that_cannot_be_opened")
        wait_until(lambda: checks() > 2, "the first checks")
        service.exec("sh", "-c", 'kill -STOP "$(cat /tmp/service.pid)"; sleep 0.3; touch -d "-2 minutes" /tmp/pulse')
        frozen = checks()
        wait_until(lambda: checks() > frozen + 12, "more checks than a hung service is allowed")
        assert restarts() == 0
        use_database("postgres")
        wait_until(lambda: restarts() == 1, "the restart")
