"""Puts each file of `stack upload` where its source looks, and says whether it will load.

The keeper does that, since a new process would spend seconds on importing Airflow.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import groupby
from multiprocessing.connection import Listener
from pathlib import Path
from threading import Thread
from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from stackkit.intake import ledger
from stackkit.intake.location import CHECKSUM
from stackkit.intake.placing import NoPlace, Target, target_of
from stackkit.intake.stores import open_store, scheme_of
from stackkit.intake.stores.base import Absent, Denied, RemoteFile, Unreachable
from stackkit.intake.watch import SourceWatcher
from stackkit.periods import Period
from stackops import errors
from stackops.airflow_compat.sessions import new_session
from stackops.operator_tools.upload import SOCKET
from stackops.pipelines.sources import WatchedSource, pass_on, watched_sources
from stackops.pipelines.view import View

log = logging.getLogger(__name__)


class NeedsFolders(Exception):
    def __init__(self, folders: list[str]) -> None:
        self.folders = folders


def serve(uploaded: Callable[[], None]) -> None:
    """Takes the arguments of `upload`. Sends its lines, and last None, a problem, or the folders that it lacks."""
    SOCKET.unlink(missing_ok=True)
    with Listener(str(SOCKET), backlog=16) as listener:
        while True:
            try:
                Thread(target=_answer, args=(listener.accept(), uploaded), daemon=True).start()
            except (OSError, RuntimeError):  # Out of files or threads, for now.
                log.exception("An upload could not be taken.")
                time.sleep(1)


def _answer(caller: Any, uploaded: Callable[[], None]) -> None:
    with caller, suppress(OSError):  # The caller may be gone.
        try:
            with new_session() as session:
                for line in upload(View(session), *caller.recv()):
                    caller.send(line)
            caller.send(None)
        except NeedsFolders as lack:
            caller.send(lack.folders)
        except errors.Problem as problem:
            caller.send(problem)
        except Exception as error:
            log.exception("An upload failed.")
            caller.send(errors.Problem(f"The upload failed. {type(error).__name__}: {error}"))
        finally:
            uploaded()


def upload(view: View, files: list[Path], source: str = "", folder: str = "") -> Iterator[str]:
    sources = watched_sources(view)
    view.session.commit()
    try:
        targets = {file: target_of(file.name, (each.location for each in sources), source, folder) for file in files}
    except NoPlace as error:
        raise errors.Problem(f"Nothing was uploaded. {error}") from None
    written: dict[Target, RemoteFile | None] = {}
    try:
        if missing := asyncio.run(_missing_on_standin(list(targets.values()))):
            raise NeedsFolders(missing)
        for _, same_store in groupby(
            sorted(files, key=lambda file: _turn(targets[file])), lambda file: _turn(targets[file])[:2]
        ):
            asyncio.run(_write({file: targets[file] for file in same_store}, written))
    except (Unreachable, Denied, Absent, AirflowNotFoundException) as error:
        raise errors.Problem(f"The upload failed. {error}") from None
    finally:
        yield from (f"Uploaded {target.path}" for target in written)
    for target in targets.values():
        if not target.location:
            yield f"{target.path} will not load: no source that a DAG waits for has this path."
    for each in sources:
        keys = {target.key: target for target in targets.values() if target.location == each.location and target.key}
        periods = {key: each.location.period_of(key, each.cadence) for key in keys}
        for key in (key for key, period in periods.items() if not period):
            yield f"{keys[key].path} will not load: no period of {each.dag_id} begins on {key}."
        if periods:
            ours = [file for target, file in written.items() if file and target.conn_id == each.location.conn_id]
            yield from _prospects(view, each, sorted(filter(None, periods.values())), ours)


def _turn(target: Target) -> tuple[str, str, bool, bool]:
    """Checksums go first, so that no file is taken without its own, and markers last."""
    marker = target.location and target.key and target.location.expected_at(target.key).marker
    return target.root, target.conn_id, target.path == marker, not target.path.endswith(CHECKSUM)


async def _missing_on_standin(targets: list[Target]) -> list[str]:
    ours = [each for each in targets if each.conn_id == "sftp_default" and not scheme_of(each.path)]
    if not ours or BaseHook.get_connection("sftp_default").host != "sftp":
        return []
    tops = {each.path.lstrip("/").split("/")[0] for each in ours if "/" in each.path.lstrip("/")}
    async with open_store("/", "sftp_default") as store:
        return sorted(tops - set(await store.names("/")))


async def _write(targets: dict[Path, Target], written: dict[Target, RemoteFile | None]) -> None:
    """Adds each to `written`, with what the store shows of it if that is the whole file."""
    first = next(iter(targets.values()))
    async with open_store(first.root, first.conn_id) as store:
        for file, target in targets.items():
            with file.open("rb") as content:
                await store.write(target.path, content)
            written[target] = None
            with suppress(Absent, Denied):  # The server may take it away at once, or hide it.
                if (found := await store.stat(target.path)).size == file.stat().st_size:
                    written[target] = found


def _prospects(view: View, source: WatchedSource, periods: list[Period], whole: list[RemoteFile]) -> Iterator[str]:
    dag_id, location, entry = source.dag_id, source.location, view.entry(source.dag_id)
    ran = source.finished(view, periods)
    view.session.commit()
    with ledger.connect(location.warehouse_conn_id) as db:
        settled = SourceWatcher(dag_id, whole).look(db, [location.expected(period) for period in ran]).settled
        pass_on(view, db, source, retry=True)
        view.session.commit()
        last_entries = {period: ledger.last(db, location.expected(period)) for period in ran}
    by_itself: dict[str, list[str]] = defaultdict(list)
    left: list[date] = []
    for period in periods:
        label, last = source.cadence.label(period), last_entries.get(period)
        first_day = entry.outline.first_day if entry.outline.catches_up else None
        is_to_come = source.cadence.due(period) > datetime.now(UTC) or (first_day and period.day >= first_day)
        if last and last.outcome in ledger.HELD:
            yield f"{dag_id} {label} will not load by itself. {last.detail}"
        elif period in ran and not settled.get(location.expected(period).period):
            by_itself["will be looked at by the keeper, and runs again if it has changed"].append(label)
        elif period in ran and (not last or last.outcome == "missing"):
            by_itself["will run again by itself once all its files are there"].append(label)
        elif last and last.outcome not in ledger.TO_RUN:
            by_itself["has had this content already, and does not run again"].append(label)
        elif period in ran:
            by_itself["will run again by itself"].append(label)
        elif view.run(dag_id, period):
            by_itself["is under way, and will load by itself"].append(label)
        elif entry.outline.scheduled and is_to_come:
            by_itself["will load by itself, in its scheduled run"].append(label)
        else:
            left.append(period.day)
    for what, labels in by_itself.items():
        yield f"{dag_id} {_listed(labels)} {what}."
    if by_itself and (entry.paused or entry.import_error):
        mend = "correct its import error" if entry.import_error else "switch it on in the UI"
        yield f"But nothing of {dag_id} runs until you {mend}."
    if left:
        days = _listed(sorted(set(map(str, left))))
        yield f"{dag_id} {days} will not load by itself: no run is scheduled for it. Run:"
        yield f"  stack backfill {dag_id} --from {left[0]} --to {left[-1]}"


def _listed(labels: list[str]) -> str:
    return ", ".join(labels) if len(labels) <= 3 else f"{labels[0]} to {labels[-1]} ({len(labels)} periods)"
