"""The Files API: files and directories in volumes."""

from pathlib import Path

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter

from databricks_standin import paths
from databricks_standin.protocol import ApiError, Json, arguments, flag, integer, invalid, page

routes = web.RouteTableDef()
FILE = "/api/2.0/fs/files{path:/.*}"
DIRECTORY = "/api/2.0/fs/directories{path:/.*}"


class ExactFile(web.FileResponse):
    """Left alone, aiohttp serves x.gz for x when both exist and the client accepts gzip."""

    async def prepare(self, request: web.BaseRequest) -> AbstractStreamWriter | None:
        headers = request.headers.copy()
        headers["Accept-Encoding"] = "identity"
        return await super().prepare(request.clone(headers=headers))


@routes.put(FILE)
async def upload(request: web.Request) -> web.Response:
    path = request.match_info["path"]
    file = paths.in_volume(path)
    overwrite = flag(dict(request.query), "overwrite", default=True)
    with paths.replacing(file) as draft:
        async for chunk in request.content.iter_any():
            draft.write(chunk)
        if file.is_dir() or (file.exists() and not overwrite):
            raise ApiError(409, "ALREADY_EXISTS", f"{path} already exists.")
        file.parent.mkdir(parents=True, exist_ok=True)
    return web.Response(status=204)


@routes.get(FILE)
async def download(request: web.Request) -> web.FileResponse:
    return ExactFile(_file(request), headers={"Content-Type": "application/octet-stream"})


@routes.delete(FILE)
async def delete(request: web.Request) -> web.Response:
    _file(request).unlink()
    return web.Response(status=204)


@routes.put(DIRECTORY)
async def create_directory(request: web.Request) -> web.Response:
    paths.in_volume(request.match_info["path"], may_be_root=True).mkdir(parents=True, exist_ok=True)
    return web.Response(status=204)


@routes.get(DIRECTORY)
async def list_directory(request: web.Request) -> web.Response:
    fields = await arguments(request)
    size = min(integer(fields, "page_size", 0) or 1000, 1000)
    entries, more = page(sorted(_directory(request).iterdir()), fields, size)
    parent = request.match_info["path"].rstrip("/")
    return web.json_response({"contents": [_entry(parent, each) for each in entries], **more})


@routes.delete(DIRECTORY)
async def delete_directory(request: web.Request) -> web.Response:
    path = request.match_info["path"]
    paths.in_volume(path)  # A volume itself cannot be deleted.
    directory = _directory(request)
    if any(directory.iterdir()):
        raise invalid(f"The directory {path} is not empty. Delete its contents first.")
    directory.rmdir()
    return web.Response(status=204)


def _file(request: web.Request) -> Path:
    path = request.match_info["path"]
    if not (file := paths.in_volume(path)).is_file():
        raise ApiError(404, "NOT_FOUND", f"The file {path} does not exist.")
    return file


def _directory(request: web.Request) -> Path:
    path = request.match_info["path"]
    if not (directory := paths.in_volume(path, may_be_root=True)).is_dir():
        raise ApiError(404, "NOT_FOUND", f"The directory {path} does not exist.")
    return directory


def _entry(parent: str, file: Path) -> Json:
    entry = {"name": file.name, "path": f"{parent}/{file.name}", "is_directory": file.is_dir()}
    if file.is_dir():
        return entry | {"path": f"{parent}/{file.name}/"}
    status = file.lstat()
    return entry | {"file_size": status.st_size, "last_modified": int(status.st_mtime * 1000)}
