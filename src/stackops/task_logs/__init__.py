"""Task logs in S3. The keeper copies them there from the logs volume, and the API server reads them back.

So no task holds the bucket's key or waits for S3, and what an outage held up is copied after it.
"""

from stackops.backup.addresses import Address
from stackops.errors import Problem

MALFORMED = "LOGS_REMOTE must look like s3://KEY:SECRET@s3.amazonaws.com/bucket/folder. In the secret, write / as %2F."


def parse(logs_remote: str) -> Address:
    try:
        return Address.parse(logs_remote)
    except Problem:
        raise Problem(MALFORMED) from None


def configuration(logs_remote: str) -> dict[str, dict[str, str]]:
    """What the API server's airflow.cfg needs. Refuses a malformed address."""
    if not logs_remote:
        return {}
    parse(logs_remote)
    return {"logging": {"logging_config_class": f"{__name__}.reading.LOGGING"}}
