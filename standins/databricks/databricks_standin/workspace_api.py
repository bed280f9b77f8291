"""The Workspace API: folders and Python notebooks in source format."""

import base64
import shutil
from pathlib import Path

from aiohttp import web

from databricks_standin import paths
from databricks_standin.config import NOTEBOOKS, USER
from databricks_standin.protocol import ApiError, Json, arguments, flag, invalid, text, unsupported

routes = web.RouteTableDef()
PREFIX = "/api/2.0/workspace"
MAX_BYTES = 10 * 1024 * 1024
HEADER = b"# Databricks notebook source"


@routes.post(f"{PREFIX}/mkdirs")
async def mkdirs(request: web.Request) -> web.Response:
    folder, users = paths.notebook(text(await arguments(request), "path")), NOTEBOOKS / "Users"
    if users in folder.parents and not folder.is_relative_to(users / USER):
        raise ApiError(403, "PERMISSION_DENIED", f"Under /Users, only /Users/{USER} may be written.")
    folder.mkdir(parents=True, exist_ok=True)
    return web.json_response({})


@routes.post(f"{PREFIX}/import")
async def import_notebook(request: web.Request) -> web.Response:
    fields = await arguments(request)
    path, content = text(fields, "path"), _content(fields)
    form = text(fields, "format", "SOURCE")
    if form == "AUTO" and path.endswith(".py") and content.startswith(HEADER):
        path = path.removesuffix(".py")
    elif form != "SOURCE" or text(fields, "language") != "PYTHON":
        raise unsupported("importing anything but Python notebooks in SOURCE format")
    file = paths.notebook(path)
    if not file.parent.is_dir():
        raise ApiError(404, "RESOURCE_DOES_NOT_EXIST", f"The parent folder of {path} is missing.")
    if file.is_dir() or (file.exists() and not flag(fields, "overwrite")):
        raise ApiError(400, "RESOURCE_ALREADY_EXISTS", f"{path} already exists.")
    with paths.replacing(file) as draft:
        draft.write(content)
    return web.json_response({})


@routes.get(f"{PREFIX}/export")
async def export(request: web.Request) -> web.Response:
    fields = await arguments(request)
    file = _existing(fields)
    if file.is_dir() or text(fields, "format", "SOURCE") not in ("SOURCE", "AUTO"):
        raise unsupported("exporting anything but one notebook in SOURCE format")
    if flag(fields, "direct_download"):
        return web.Response(body=file.read_bytes())
    content = base64.b64encode(file.read_bytes()).decode()
    return web.json_response({"content": content, "file_type": "py"})


@routes.get(f"{PREFIX}/get-status")
async def get_status(request: web.Request) -> web.Response:
    return web.json_response(_status(_existing(await arguments(request))))


@routes.get(f"{PREFIX}/list")
async def list_objects(request: web.Request) -> web.Response:
    file = _existing(await arguments(request))
    found = sorted(file.iterdir()) if file.is_dir() else [file]
    return web.json_response({"objects": [_status(each) for each in found]})


@routes.post(f"{PREFIX}/delete")
async def delete(request: web.Request) -> web.Response:
    fields = await arguments(request)
    file = _existing(fields)
    if file == NOTEBOOKS:
        raise invalid("The workspace's root cannot be deleted.")
    if not file.is_dir():
        file.unlink()
    elif flag(fields, "recursive") or not any(file.iterdir()):
        shutil.rmtree(file)
    else:
        raise ApiError(400, "DIRECTORY_NOT_EMPTY", f"{fields['path']} is not empty.")
    return web.json_response({})


def _content(fields: Json) -> bytes:
    if isinstance(upload := fields.get("content"), web.FileField):
        content = upload.file.read()
    else:
        try:
            content = base64.b64decode(text(fields, "content", ""), validate=True)
        except ValueError:
            raise invalid("content must be base64.") from None
    if len(content) > MAX_BYTES:
        raise ApiError(400, "MAX_NOTEBOOK_SIZE_EXCEEDED", "A notebook has at most 10 MB.")
    return content


def _existing(fields: Json) -> Path:
    path = text(fields, "path")
    if not (file := paths.notebook(path)).exists():
        raise ApiError(404, "RESOURCE_DOES_NOT_EXIST", f"Path ({path}) doesn't exist.")
    return file


def _status(file: Path) -> Json:
    status = {"path": str("/" / file.relative_to(NOTEBOOKS)), "object_id": file.stat().st_ino}
    if file.is_dir():
        return status | {"object_type": "DIRECTORY"}
    return status | {"object_type": "NOTEBOOK", "language": "PYTHON"}
