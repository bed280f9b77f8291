"""Workers on other machines. The server deploys to them over SSH, so their invitation never passes through a laptop."""

import io
import tarfile
from dataclasses import asdict
from typing import Any

from stackctl.deploy import decisions, env_file, services, ssh, targets
from stackctl.deploy.server import Release, Server
from stackctl.errors import Problem
from stackctl.stack import Stack


class Workers:
    """The server's half. On the way back, a machine that fails is noted in `behind`, and holds up nothing."""

    def __init__(self, server: Server, release: Release, *, going_back: bool) -> None:
        self.server, self.release, self.going_back = server, release, going_back
        self.target = targets.read(server.tree(release.commit), release.target)
        self.behind: list[str] = []
        self.former: dict[str, str] = {}
        for commit in server.present:
            self.former |= targets.workers_in(server.tree(commit) / f"targets/{release.target}.env")

    def gateway(self, settings: dict[str, str]) -> str:
        address = self.target.gateway or settings.get("GATEWAY_BIND", "")
        if "gateway" not in settings.get("COMPOSE_PROFILES", "") or address in ("", "0.0.0.0"):
            raise Problem(
                "DEPLOY_WORKERS needs gateway in COMPOSE_PROFILES, and the address at which they reach this server "
                "in GATEWAY_BIND or DEPLOY_GATEWAY."
            )
        return address

    def prepare(self, env: str) -> None:
        if self.target.workers:
            self.gateway(env_file.values(env))
        for host in self.target.workers:
            self._order(host, "prepare")

    def stop(self) -> None:
        self._dismiss()
        for host in self.former:
            self._order(host, "stop")

    def switch(self) -> None:
        stack = Stack(self.server.root)
        invitation = services.invitation(stack, self.gateway(stack.settings)) if self.target.workers else ""
        for host, queues in self.target.workers.items():
            self._order(host, "switch", invitation=invitation, queues=queues, going_back=self.going_back)
        self._dismiss()

    def _dismiss(self) -> None:
        for host in [host for host in self.former if host not in self.target.workers]:
            del self.former[host]
            print(f"Stopping the worker on {host}, which the target no longer names")
            if self._send(host, {"step": "leave"}):  # The machine may be gone.
                print(f"If {host} still runs a worker, run `docker compose down` in its remote-worker/.")

    def _order(self, host: str, step: str, **more: Any) -> None:
        if host in self.behind:
            return
        print(f"Worker on {host}: {step}")
        if self._send(host, {"step": step, **more}):
            if not self.going_back:
                raise Problem(f"The worker on {host} could not {step}.")
            self.behind.append(host)

    def _send(self, host: str, order: dict[str, Any]) -> int:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as tar:
            for entry in self.server.tree(self.release.commit).iterdir():
                tar.add(entry, entry.name)
        order |= {"release": asdict(self.release)}
        return ssh.send(host, f"{self.target.folder}-worker", self.target.name, packed.getvalue(), order)


def obey(server: Server, release: Release, order: dict[str, Any]) -> None:
    """The half that runs on a worker's machine."""
    if order["step"] == "leave":
        return services.leave(server.root)
    if order["step"] == "stop":
        return services.stop_worker(server.root)
    change = server.change(release)
    only_code = not (
        change.kept_in_memory or decisions.restarts_a_remote_worker([*change.plan.write, *change.plan.remove])
    )
    if order["step"] == "prepare":
        if not only_code:
            with server.staged(release, change) as stage, services.built(server.root, stage, worker=True):
                pass
        return None
    joined_with = order["invitation"] + order["queues"]
    as_it_is = only_code and not server.unfinished and server.applied == server.digest_of_settings(joined_with)
    if not (as_it_is := as_it_is and services.has_joined(server.root)):
        services.stop_worker(server.root)
    with server.between_tasks(change) as fault:
        if fault and not order["going_back"]:
            raise Problem(fault)
        server.begin(release.commit)
        server.switch(release, change)
    if not as_it_is:
        services.join(server.root, order["invitation"], order["queues"])
    server.finish([release], server.digest_of_settings(joined_with))
    return None
