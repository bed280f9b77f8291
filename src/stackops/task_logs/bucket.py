"""The folder in S3 that LOGS_REMOTE names. No message holds its key."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import IO
from urllib.parse import urlsplit

from botocore.exceptions import BotoCoreError, ClientError

from stackkit import s3
from stackops.errors import Problem
from stackops.task_logs import MALFORMED, parse

TIMEOUT = 10
AMAZON = re.compile(r"s3(?:[.-](?P<region>[\w-]+))?\.amazonaws\.com")


class Bucket:
    def __init__(self, logs_remote: str) -> None:
        self.address = address = parse(logs_remote)
        extra = {"region_name": address.query.get("region")}
        if amazon := AMAZON.fullmatch(address.host):  # Given no endpoint, boto3 follows a bucket to its region.
            extra["region_name"] = extra["region_name"] or amazon["region"]
        else:
            protocol = "http" if address.scheme == "s3+http" else "https"
            extra["endpoint_url"] = f"{protocol}://{urlsplit(str(address)).netloc}"
        try:
            self.client = s3.client(address.user, address.password, extra, TIMEOUT)
        except ValueError:
            raise Problem(MALFORMED) from None
        self.name, _, folder = address.path.strip("/").partition("/")
        self.prefix = f"{folder}/" if folder else ""

    def put(self, path: str, content: IO[bytes] | bytes) -> None:
        with self._explained():
            self.client.put_object(Bucket=self.name, Key=self.prefix + path, Body=content, ContentType="text/plain")

    def paths(self, beginning: str) -> list[str]:
        with self._explained():
            pages = self.client.get_paginator("list_objects_v2").paginate(
                Bucket=self.name, Prefix=self.prefix + beginning
            )
            return [each["Key"].removeprefix(self.prefix) for page in pages for each in page.get("Contents", [])]

    def get(self, path: str, into: IO[bytes]) -> None:
        with self._explained():
            into.writelines(
                self.client.get_object(Bucket=self.name, Key=self.prefix + path)["Body"].iter_chunks(1 << 20)
            )

    def try_out(self) -> None:
        """Raises a Problem unless the key may write, list and read."""
        self.put(".access-check", b"")
        self.paths(".access-check")
        self.get(".access-check", BytesIO())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ClientError as error:  # The server's own words may repeat the key.
            raise Problem(f"{self.address} (LOGS_REMOTE) refused: {error.response['Error'].get('Code')}.") from None
        except BotoCoreError as error:
            raise Problem(f"{self.address} (LOGS_REMOTE) cannot be used: {type(error).__name__}.") from None
