"""A connection's URI, read as Airflow reads it. `airflow-init` holds every secret, and so does not load Airflow."""

import json
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from stackops.errors import Problem


def connection_from_uri(uri: str) -> dict[str, Any]:
    try:
        kind, separator, rest = uri.partition("://")
        url = urlsplit(rest if "://" in rest else f"//{rest}")  # As in http://https://example.com
        if not separator or kind.lower() != urlsplit(uri).scheme or "://" in url.path or url.fragment or "%00" in uri:
            raise ValueError
        if "://" in rest and not (url.scheme and url.netloc):
            raise ValueError
        place = url.netloc.rpartition("@")[2]
        host = unquote(url.hostname if place.startswith("[") and url.hostname else place.partition(":")[0])
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        return {
            "conn_type": "postgres" if kind == "postgresql" else kind.lower().replace("-", "_"),
            "host": f"{url.scheme}://{host}" if url.scheme else host if "/" in host else host.lower(),
            "port": url.port,
            "schema": unquote(url.path[1:]),
            "login": unquote(url.username or ""),
            "password": unquote(url.password or ""),
            "extra": json.loads(query["__extra__"])
            if "__extra__" in query
            else {k: _typed(v) for k, v in query.items()},
        }
    except ValueError:  # Its message could hold the password.
        raise Problem(
            "conn_uri must look like type://login:password@host:port/schema. "
            "In a password, write / as %2F, # as %23 and ? as %3F, or use conn_password."
        ) from None


def _typed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
