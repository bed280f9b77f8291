"""S3 or a server that speaks it, through boto3. The connection alone says where to go, and as whom."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import closing
from typing import IO, Any, Self

from airflow.providers.common.compat.connection import get_async_connection, get_async_extra_dejson
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

from stackkit import s3, settings
from stackkit.intake.stores.base import BLOCK, Absent, Denied, LoginRefused, RemoteFile, Store

WRONG_LOGIN = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}


class S3Store(Store):
    @property
    def title(self) -> str:
        return f"The S3 server of connection {self.conn_id!r}"

    async def __aenter__(self) -> Self:
        async with self.exchange("the login"):
            connection = await get_async_connection(self.conn_id)
            extra = await get_async_extra_dejson(connection)
        key = connection.login or extra.get("aws_access_key_id")
        secret = connection.password or extra.get("aws_secret_access_key")
        if not (key and secret):  # boto3 would go looking for this machine's own.
            raise Denied(f"Give the connection {self.conn_id!r} the access key as login, and its secret as password.")
        if connection.host and not extra.get("endpoint_url"):  # boto3 would go to AWS.
            raise Denied(f"Move the host of connection {self.conn_id!r} to its extra endpoint_url, as https://HOST.")
        self._client = await self.call("the login", s3.client, key, secret, extra, settings.get("INTAKE_LOOK_TIMEOUT"))
        self._proven = False
        return self

    async def __aexit__(self, *_: object) -> None:
        self._client.close()

    async def stat(self, path: str) -> RemoteFile:
        head = await self.call(path, self._head, _address(path))
        return RemoteFile(path, head["ContentLength"], int(head["LastModified"].timestamp()), head["ETag"].strip('"'))

    def _head(self, address: dict[str, str]) -> Any:
        try:
            return self._client.head_object(**address)
        except ClientError:
            if self._proven:
                raise
        # The answer to HEAD has no body, so a wrong key or bucket looks like a missing file. GET tells which.
        try:
            self._client.get_object(**address, Range="bytes=0-0")["Body"].close()
        except ClientError as error:
            self._proven = error.response["Error"]["Code"] in ("NoSuchKey", "AccessDenied")
            raise
        return self._client.head_object(**address)

    async def names(self, folder: str) -> list[str]:
        address, names = _address(f"{folder}/"), []
        listing = self._client.get_paginator("list_objects_v2")
        pages = iter(listing.paginate(Bucket=address["Bucket"], Prefix=address["Key"], Delimiter="/"))
        while page := await self.call(f"a listing of {folder}", next, pages, None):
            names += [each["Key"].removeprefix(address["Key"]) for each in page.get("Contents", [])]
        return names

    async def read(self, path: str) -> AsyncGenerator[bytes, None]:
        answer = await self.call(path, self._client.get_object, **_address(path))
        with closing(answer["Body"]) as body:
            while block := await self.call(path, body.read, BLOCK):
                yield block

    async def write(self, path: str, content: IO[bytes]) -> None:
        try:  # One request for the whole file, so the limit is the socket's.
            self._client.put_object(**_address(path), Body=content)
        except (BotoCoreError, ClientError) as error:
            raise self.explain(error, path) or error from error

    def explain(self, error: Exception, what: str) -> Exception | None:
        if isinstance(error, ClientError):
            code = error.response["Error"].get("Code")
            if code in ("404", "NoSuchKey"):
                return Absent(what)
            if code in ("403", "AccessDenied"):
                return self.forbidden(what)
            if code in WRONG_LOGIN:
                return LoginRefused(f"{self.title} refused the login ({code}). Correct the connection.")
            if code == "NoSuchBucket":
                return Denied(f"{self.title} has no bucket {_address(self.root)['Bucket']!r}. Correct the path.")
        if isinstance(error, ParamValidationError | ValueError):
            return Denied(f"{self.title} cannot be asked: {' '.join(str(error).split())}")
        return self.failed(error, what) if isinstance(error, BotoCoreError | ClientError | OSError) else None


def _address(path: str) -> dict[str, str]:
    bucket, _, key = path.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}
