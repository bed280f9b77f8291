"""The `stack` command against the real routes of the fixture `pipelines`, with no stack."""

import sys
from contextlib import redirect_stdout
from types import SimpleNamespace

from stackctl.api import Api, ApiAway, ApiError
from stackctl.backfill import waiting
from stackctl.errors import Problem
from stackctl.main import parser


class RoutesApi(Api):
    """Airflow's own routes are not there, so they answer 404."""

    def __init__(self, client):
        super().__init__("", dict)
        self.client, self._token, self.away, self.posted = client, "any", False, []

    def _send(self, method, path, body):
        if self.away:
            raise ApiAway("airflow-apiserver does not answer.")
        if path == "/auth/token":
            return {"access_token": "any"}
        if method == "POST":
            self.posted.append(path)
        reply = self.client.request(method, path.removeprefix("/stackkit"), json=body)
        if reply.is_error:
            raise ApiError(reply.status_code, reply.json()["detail"])
        return reply.json()


class Cli:
    """When the command sleeps, its clock moves on and `meanwhile` is called: by default, a step of the services."""

    def __init__(self, pipelines, monkeypatch, capsys):
        self.api, self.capsys, self.now = RoutesApi(pipelines.client()), capsys, 0
        self.services = {"airflow-keeper": True, "airflow-scheduler": True}
        self.step = self.meanwhile = lambda: (pipelines.keep(), pipelines.work())
        monkeypatch.setattr(waiting, "time", SimpleNamespace(sleep=self._sleep, monotonic=lambda: self.now))

    def _sleep(self, seconds):
        self.now += 20
        assert self.now < 2000, "The command never returned."
        with redirect_stdout(sys.__stdout__):  # The services log there.
            self.meanwhile()

    def states(self):
        return [(service, "", fine) for service, fine in self.services.items()]

    def __call__(self, *words):
        """Gives `code`, `out` and `err`."""
        refusal = ""
        self.capsys.readouterr()  # What the services have logged.
        try:
            args = parser().parse_args(words)
            code = args.run(args, self)
        except Problem as problem:
            code, refusal = 1, f"{problem}\n"
        except SystemExit as stop:
            code = stop.code
        out, err = self.capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err + refusal)
