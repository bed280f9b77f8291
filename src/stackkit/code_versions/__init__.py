"""The version of a DAG's code: a short name for its fingerprint.

A policy puts the fingerprint into each DAG as it is parsed, so the stored DAG has the current one. Each task
parses the files for itself, and a listener reports the version that it found.
"""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

KEY = "stackkit_code"  # In a DAG's default_args, and at the start of the keys of XComs.
EDITED = "~"  # After a version, with a time: a file was written while the task ran.
EDITED_KEY = f"{KEY}_edited"  # The keeper looks out for it, since it may come after the run has ended.


def files_of(dag: Any) -> Mapping[str, str]:
    """The fingerprint of a parsed or a serialised DAG. Empty if it has none."""
    return (dag.default_args or {}).get(KEY, {})


def xcom_keys(try_id: object, version: str) -> list[str]:
    """How a task says which version it runs. The keys say it all, as an XCom backend may store values elsewhere.

    A deferred task may resume on another version. A Clear leaves XComs, but changes the id of the try.
    """
    return [f"{KEY}_{try_id}_{version}", *([EDITED_KEY] if EDITED in version else [])]


def version_of(files: Mapping[str, str]) -> str:
    return sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:16] if files else ""
