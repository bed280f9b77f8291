"""What all of Databricks' REST calls share: errors, loosely typed fields and paging."""

import json
import re
from collections.abc import Collection
from typing import Any, TypeVar

from aiohttp import web

Json = dict[str, Any]
T = TypeVar("T")
LARGEST_ID = 2**63 - 1


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    def response(self) -> web.Response:
        body = {"error_code": self.code, "message": str(self)}
        return web.json_response(body, status=self.status)


def invalid(message: str) -> ApiError:
    return ApiError(400, "INVALID_PARAMETER_VALUE", message)


def unsupported(what: str) -> ApiError:
    # Not 501: the provider would retry any 5xx.
    message = f"The local stand-in does not support {what}. That needs a real workspace."
    return ApiError(400, "FEATURE_DISABLED", message)


async def arguments(request: web.Request) -> Json:
    """The query and the body together: the provider's deferred GETs carry a JSON body."""
    if request.content_type == "multipart/form-data":
        return {**request.query, **await request.post()}
    try:
        body = json.loads(await request.read() or b"{}")
    except ValueError as error:
        raise ApiError(400, "MALFORMED_REQUEST", f"The body is not JSON: {error}") from None
    if not isinstance(body, dict | None):
        raise ApiError(400, "MALFORMED_REQUEST", "The body must be a JSON object.")
    return {**request.query, **(body or {})}


def integer(fields: Json, name: str, default: int | None = None, least: int = 0, most: int = LARGEST_ID) -> int:
    """A whole number, which the provider often sends as a string. Required without a default."""
    value = fields.get(name)
    if value is None:
        if default is None:
            raise invalid(f"Missing required field: {name}.")
        return default
    if not re.fullmatch(r"-?[0-9]{1,19}", str(value)) or not least <= int(value) <= most:
        raise invalid(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def flag(fields: Json, name: str, default: bool = False) -> bool:
    value = fields.get(name)
    if value is None:
        return default
    if str(value).lower() not in ("true", "false"):
        raise invalid(f"{name} must be true or false, not {value!r}.")
    return str(value).lower() == "true"


def text(fields: Json, name: str, default: str | None = None) -> str:
    value = fields.get(name)
    if value is None or value == "":
        if default is None:
            raise invalid(f"Missing required field: {name}.")
        return default
    if not isinstance(value, str):
        raise invalid(f"{name} must be a string, not {value!r}.")
    return value


def mapping(fields: Json, name: str) -> Json:
    value = fields.get(name) or {}
    if not isinstance(value, dict):
        raise invalid(f"{name} must be an object, not {value!r}.")
    return value


def strings(fields: Json, name: str) -> dict[str, str]:
    """A map of parameters. Notebooks only ever see strings."""
    found = mapping(fields, name)
    for key, value in found.items():
        if not isinstance(value, str | int | float):
            raise invalid(f"{name}.{key} must be a string, not {value!r}.")
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in found.items()}


def items(fields: Json, name: str, kind: type[T]) -> list[T]:
    value = fields.get(name) or []
    if not isinstance(value, list) or not all(isinstance(item, kind) for item in value):
        raise invalid(f"{name} must be a list of {'strings' if kind is str else 'objects'}.")
    return value


def refuse_others(fields: Json, known: Collection[str], where: str) -> None:
    """Refuse what would otherwise be ignored. The provider sends many fields empty."""
    for name, value in fields.items():
        if name not in known and value:
            raise unsupported(f"{name} in {where}")


def page(rows: list[T], fields: Json, size: int) -> tuple[list[T], Json]:
    """One page of `rows`, and the field that leads to the next."""
    start = integer({"page_token": fields.get("page_token") or 0}, "page_token")
    end = start + size
    return rows[start:end], {"next_page_token": str(end)} if end < len(rows) else {}
