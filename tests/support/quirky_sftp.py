"""An SFTP server in this process, with habits of commercial servers that OpenSSH does not have."""

import asyncio
import json
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread

import asyncssh


@dataclass
class Habits:
    folder: Path  # Served as /sales.
    removes_downloads: bool = False  # As IBM Sterling does.
    ignores_case: bool = False
    denies_what_is_absent: bool = False
    date: int | str | None = "true"  # Or the one that every file shows, or None.
    delay: float = 0  # Of each question about a file.
    most_sessions: int = 100
    password: str = "secret"
    sessions: int = 0
    logins: int = 0
    questions: list = field(default_factory=list)

    def put(self, name, content, age=200_000):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (time.time() - age,) * 2)

    def names(self):
        return sorted(path.name for path in self.folder.iterdir())


def _server_classes(habits):
    class Login(asyncssh.SSHServer):
        admitted = False

        def password_auth_supported(self):
            return True

        def kbdint_auth_supported(self):
            return False

        def validate_password(self, username, password):
            habits.logins += 1
            self.admitted = password == habits.password and habits.sessions < habits.most_sessions
            habits.sessions += self.admitted
            return self.admitted

        def connection_lost(self, exc):
            habits.sessions -= self.admitted

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=os.fsencode(habits.folder.parent))

        def map_path(self, path):
            return super().map_path(path.lower() if habits.ignores_case else path)

        async def stat(self, path):
            habits.questions.append(path.decode())
            await asyncio.sleep(habits.delay)
            if habits.denies_what_is_absent and not Path(os.fsdecode(self.map_path(path))).exists():
                raise asyncssh.SFTPPermissionDenied("denied")
            attrs = asyncssh.SFTPAttrs.from_local(super().stat(path))
            if habits.date != "true":
                attrs.atime = attrs.mtime = habits.date
            return attrs

        def close(self, file):
            super().close(file)
            if habits.removes_downloads:
                Path(os.fsdecode(file.name)).unlink()

    return Login, Files


@contextmanager
def quirky_server(home, monkeypatch):
    """Exported as the connection sftp_default. Change the habits that it yields at any time."""
    habits, key = Habits(home / "sales"), asyncssh.generate_private_key("ssh-ed25519")
    habits.folder.mkdir()
    login, files = _server_classes(habits)
    loop = asyncio.new_event_loop()

    async def listen():
        return await asyncssh.listen("127.0.0.1", 0, server_host_keys=[key], server_factory=login, sftp_factory=files)

    server = loop.run_until_complete(listen())
    thread = Thread(target=loop.run_forever)
    thread.start()
    connection = {"conn_type": "sftp", "host": "127.0.0.1", "port": server.get_port(), "login": "us"}
    extra = {"host_key": key.export_public_key().decode()}
    monkeypatch.setenv("AIRFLOW_CONN_SFTP_DEFAULT", json.dumps(connection | {"password": "secret", "extra": extra}))
    try:
        yield habits
    finally:
        loop.call_soon_threadsafe(server.close)
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0.05), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
