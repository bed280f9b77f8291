"""The address of the remote copies, as restic needs to be told it."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from stackops.errors import Problem

EXAMPLES = "s3://KEY:SECRET@s3.amazonaws.com/bucket/folder or sftp://user:password@host/folder"
QUERY = {"s3": {"region"}, "s3+http": {"region"}, "sftp": {"host_key"}}
SSH_ERRORS = "ssh-errors"


@dataclass(frozen=True)
class Address:
    scheme: str
    user: str
    password: str
    host: str
    port: int | None
    path: str
    query: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "Address":
        """No message repeats the text, which holds a password."""
        try:
            url = urlsplit(text)
            query = {name: values[0] for name, values in parse_qs(url.query.replace("+", "%2B")).items()}
            login = unquote(url.username or ""), unquote(url.password or "")
            address = cls(url.scheme, *login, url.hostname or "", url.port, unquote(url.path), query)
            if not (address.user and address.host and address.path.strip("/")) or url.fragment:
                raise ValueError
            if address.host.startswith("-") or not query.keys() <= QUERY[url.scheme]:
                raise ValueError
            if url.scheme != "sftp" and not address.password:  # restic would look for other credentials.
                raise ValueError
        except (ValueError, KeyError):
            raise Problem(
                f"The address for backups must look like {EXAMPLES}. In a password, write / as %2F, # as %23 "
                "and ? as %3F."
            ) from None
        return address

    def __str__(self) -> str:
        return f"{self.scheme}://{self._server}{self.path}"

    @property
    def _server(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def for_restic(self, private: Path, known_hosts: Path, ssh_key: str) -> tuple[list[str], dict[str, str]]:
        """Options and environment. No secret is among the options, and files go into the folder `private`."""
        if self.scheme != "sftp":
            protocol = "http" if self.scheme == "s3+http" else "https"
            keys = {"AWS_ACCESS_KEY_ID": self.user, "AWS_SECRET_ACCESS_KEY": self.password}
            region = [f"--option=s3.region={self.query['region']}"] if "region" in self.query else []
            return [f"--repo=s3:{protocol}://{self._server}{self.path}", *region], keys
        ssh = ["ssh", "-F", os.devnull, "-l", self.user, "-p", str(self.port or 22), "-o", "ConnectTimeout=30"]
        ssh += ["-o", "ServerAliveInterval=30", "-o", "NumberOfPasswordPrompts=1", "-o", "LogLevel=ERROR"]
        if host_key := self.query.get("host_key"):
            (known_hosts := private / "known_hosts").write_text(f"* {host_key}\n")
        checking = "yes" if host_key else "accept-new"
        ssh += ["-o", f"StrictHostKeyChecking={checking}", "-o", f"UserKnownHostsFile={known_hosts}"]
        if ssh_key:
            (key := private / "key").touch(0o600)
            key.write_text(ssh_key.replace("\\n", "\n").strip() + "\n")
            ssh += ["-i", str(key), "-o", "IdentitiesOnly=yes"]
        elif self.password:
            ssh += ["-o", "PubkeyAuthentication=no"]
        else:
            raise Problem("An SFTP address for backups needs a password in it, or the setting BACKUP_SSH_KEY.")
        (askpass := private / "askpass").touch(0o700)
        askpass.write_text("#!/bin/sh\nexec printenv SFTP_LOGIN_PASSWORD\n")
        # A script, because restic splits its option at commas and quotes. It may exit before it has passed on all
        # that ssh said, so that goes to a file.
        (command := private / "connect").touch(0o700)
        said = shlex.quote(str(private / SSH_ERRORS))
        command.write_text(f"#!/bin/sh\nexec {shlex.join([*ssh, '-s', self.host, 'sftp'])} 2>> {said}\n")
        folder = self.path.removeprefix("/~/")
        environment = {"SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
        options = [f"--repo=sftp:server:{folder}", f"--option=sftp.command={command}"]
        return options, environment | {"SFTP_LOGIN_PASSWORD": self.password}
