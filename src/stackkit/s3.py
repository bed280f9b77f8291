"""A client for S3, or a server that speaks it. Its arguments alone say where it goes, and as whom."""

import os
from typing import Any

import boto3
import botocore.session
from botocore.config import Config

# Neither AWS_PROFILE nor ~/.aws of this machine has a say.
NO_PROFILE = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
}


def client(key: str, secret: str, extra: dict[str, Any], timeout: float) -> Any:
    """`extra` is as in an Airflow connection to AWS."""
    ours = {
        "connect_timeout": timeout,
        "read_timeout": timeout,
        "retries": {"mode": "standard", "total_max_attempts": 2},
        "proxies": {},
        "request_checksum_calculation": "when_required",  # Many other servers refuse AWS's newer checksums.
    }
    fixed = {"ignore_configured_endpoint_urls": True, "defaults_mode": "legacy"}  # "auto" asks the machine's host.
    session = boto3.Session(
        key,
        secret,
        extra.get("aws_session_token"),
        region_name=extra.get("region_name") or "us-east-1",
        botocore_session=botocore.session.Session(NO_PROFILE),
    )
    config = Config(**ours | extra.get("config_kwargs", {}) | fixed)
    return session.client("s3", endpoint_url=extra.get("endpoint_url"), verify=extra.get("verify"), config=config)
