"""Finds the twins that a test needs, and has Airflow read their current code."""

import time
from typing import Any

from stackctl.api import Api, ApiError
from stackctl.dags import dag_path, find_dag
from stackctl.errors import Problem
from stackctl.verify.results import VERDICT

SUFFIX = "_test"
POLL_SECONDS = 0.3
DISCOVERY_SECONDS = 10  # A file that was saved just now may not have been seen yet.
PARSING_SECONDS = 120


def load_twins(api: Api, dag_id: str) -> str:
    """Return the id of the DAG's twin, once it and every twin that it waits for is freshly parsed."""
    deadline = time.monotonic() + DISCOVERY_SECONDS  # Its file may be seconds old.
    while (named := find_dag(api, dag_id)) is None and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    twin = dag_id if named and _is_twin(api, dag_id) else dag_id + SUFFIX
    if named is None and find_dag(api, twin) is None:
        raise Problem(f"There is no DAG {dag_id!r}. If its file is new or broken, run: scripts/stack check")
    needed = [twin]
    for name in needed:  # Grows on the way.
        _parse_again(api, name)
        links = api.get("/stackkit/graph", prefix="")["links"]
        needed += sorted({link["upstream"] for link in links if link["dag_id"] == name} - set(needed))
    return twin


def _parse_again(api: Api, twin: str) -> None:
    deadline = time.monotonic() + DISCOVERY_SECONDS
    while (dag := find_dag(api, twin)) is None and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    if dag is None or (dag["is_stale"] and not dag["has_import_errors"]):
        raise _no_twin(twin)

    before = _last_parse(api, twin)
    try:
        api.put(f"/parseDagFile/{dag['file_token']}")
    except ApiError as error:
        if error.status != 409:  # Somebody else has just asked for the same.
            raise
    deadline = time.monotonic() + PARSING_SECONDS
    while (after := _last_parse(api, twin)) == before:
        if time.monotonic() > deadline:
            raise Problem(f"Airflow has not parsed {dag['relative_fileloc']}. Run: scripts/stack doctor")
        time.sleep(POLL_SECONDS)
    if after["errors"]:
        raise Problem(f"{dag['relative_fileloc']} does not load:\n{after['errors'][0]['stack_trace']}")
    if after["gone"]:
        raise _no_twin(twin)
    if not _is_twin(api, twin):  # Running it could write to production.
        raise Problem(f"{twin} is an ordinary DAG and not a twin, so it is left alone. Rename it.")


def _last_parse(api: Api, twin: str) -> dict[str, Any]:
    """A parse that fails leaves its time on the import error and not on the DAG."""
    dag = api.get(dag_path(twin))
    errors = api.all("/importErrors", "import_errors") if dag["has_import_errors"] else []
    own = [error for error in errors if error["filename"] == dag["relative_fileloc"]]
    if dag["has_import_errors"] and not own:  # The mended file was parsed between the two requests.
        dag = api.get(dag_path(twin))
    return {"time": dag["last_parsed_time"], "gone": dag["is_stale"], "errors": own}


def _is_twin(api: Api, dag_id: str) -> bool:
    """As in stackkit.twins.marks. A tag proves nothing."""
    return dag_id.endswith(SUFFIX) and VERDICT in {
        task["task_id"] for task in api.get(f"{dag_path(dag_id)}/tasks")["tasks"]
    }


def _no_twin(twin: str) -> Problem:
    return Problem(
        f"The twin {twin} is not loaded. Create it with stackkit.create_test_dag (docs/testing.md). "
        "If it has a file already, see that LOAD_TWINS is true and run: scripts/stack check"
    )
