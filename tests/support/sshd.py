"""A real sshd on loopback, with keys and a home folder of its own, and an `ssh` that knows no other server."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

from support.deployment import free_port
from support.needs import skip_unless_in_ci
from support.waiting import wait_until

SSHD = "/usr/sbin/sshd"
# What a session needs to use this machine's Docker as the tests do.
PASSED_ON = ("DOCKER_CONFIG", "DOCKER_HOST", "DOCKER_BUILDKIT", "SSL_CERT_FILE")


class Sshd:
    def __init__(self, folder):
        self.folder, self.home, self.port = folder, folder / "home", free_port()
        self.known_hosts = folder / "known_hosts"
        self.path = f"{folder}/bin:{os.environ['PATH']}"

    def prepare(self):
        folder = self.folder
        for name in ("home", "bin"):
            (folder / name).mkdir(parents=True)
        for key in ("host_key", "user_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {(folder / 'host_key.pub').read_text()}")
        environment = {name: os.environ[name] for name in PASSED_ON if name in os.environ} | {"PATH": self.path}
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in environment.items())
        scripts = {
            "login": f'{exports}cd {self.home} && exec sh -c "$SSH_ORIGINAL_COMMAND"',
            "bin/ssh": f'exec {shutil.which("ssh")} -F {folder}/ssh_config "$@"',
        }
        for name, text in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (folder / name).chmod(0o755)
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host_key\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder}/user_key.pub\nAuthenticationMethods publickey\nUsePAM no\n"
            f"AllowUsers {getpass.getuser()}\nDisableForwarding yes\nForceCommand {folder}/login\n"
        )
        (folder / "ssh_config").write_text(
            f"HostName 127.0.0.1\nPort {self.port}\nIdentityFile {folder}/user_key\nIdentitiesOnly yes\nBatchMode yes\n"
            f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile none\n"
        )

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextlib.contextmanager
def running_sshd(folder):
    """With `path` as PATH, every host name that is given to ssh leads to it."""
    if not Path(SSHD).exists():
        skip_unless_in_ci("openssh-server is not installed.")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    sshd = Sshd(folder)
    sshd.prepare()
    with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", folder / "sshd.log"]) as process:
        try:
            wait_until(sshd.listens, lambda: (folder / "sshd.log").read_text(), interval=0.05)
            yield sshd
        finally:
            process.terminate()
