"""What a test does when this machine lacks something that it needs."""

import os

import pytest


def skip_unless_in_ci(reason):
    """In CI it fails, since nobody would notice the skip."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
