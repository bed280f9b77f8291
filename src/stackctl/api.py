"""Airflow's REST API."""

import json
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from stackctl.errors import Problem

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # The address is on this machine.


class ApiError(Problem):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class ApiAway(Problem):
    pass


class Api:
    """`get(path, **query)`; `post`, `patch` and `put` also take a JSON body. Paths are under `prefix`."""

    def __init__(self, url: str, login: Callable[[], dict[str, str]]) -> None:
        self.url, self._login, self._token = url, login, ""

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, **query)

    def post(self, path: str, body: Any = None, **query: Any) -> Any:
        return self.request("POST", path, body, **query)

    def patch(self, path: str, body: Any = None, **query: Any) -> Any:
        return self.request("PATCH", path, body, **query)

    def put(self, path: str, body: Any = None, **query: Any) -> Any:
        return self.request("PUT", path, body, **query)

    def delete(self, path: str, **query: Any) -> Any:
        return self.request("DELETE", path, **query)

    def all(self, path: str, key: str, **query: Any) -> list[Any]:
        """Every page of a listing."""
        items: list[Any] = []
        while True:
            page = self.get(path, limit=100, offset=len(items), **query)
            items += page[key]
            if not page[key] or len(items) >= page["total_entries"]:
                return items

    def request(self, method: str, path: str, body: Any = None, *, prefix: str = "/api/v2", **query: Any) -> Any:
        if pairs := urlencode({name: value for name, value in query.items() if value is not None}, doseq=True):
            path += ("&" if "?" in path else "?") + pairs
        if self._token:
            try:
                return self._send(method, prefix + path, body)
            except ApiError as error:
                if error.status not in (401, 403):  # Else the token may just have expired.
                    raise
        self._token = ""
        self._token = self._send("POST", "/auth/token", self._login())["access_token"]
        return self._send(method, prefix + path, body)

    def _send(self, method: str, path: str, body: Any) -> Any:
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        data = None if body is None else json.dumps(body).encode()
        try:
            with _direct.open(
                urllib.request.Request(self.url + path, data, headers, method=method), timeout=300
            ) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            raise ApiError(error.code, _detail(error)) from None
        except OSError as error:
            raise ApiAway(f"airflow-apiserver does not answer at {self.url}: {error}") from None


def _detail(error: urllib.error.HTTPError) -> str:
    try:
        return str(json.load(error)["detail"])
    except (ValueError, KeyError, TypeError):
        return f"The API server answered {error.code} {error.reason}."
