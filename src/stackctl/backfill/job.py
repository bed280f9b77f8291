"""Drives Airflow's backfills until every period of a plan has ended."""

from datetime import datetime
from itertools import groupby
from typing import Any

from stackctl.api import Api, ApiError
from stackctl.errors import Problem

Dag = dict[str, Any]
Period = dict[str, Any]
DONE = ("success", "skipped")
ENDED = (*DONE, "failed")


def behaviour(period: Period, rerun: bool) -> str | None:
    """How Airflow must be asked for this period, or None if it must not be.

    Airflow sees only the run dated at the period's start: no manual run, and none that was cleaned out.
    """
    seen_as_done = period["scheduled_state"] == "success"
    if rerun or (period["state"] == "failed" and seen_as_done):
        return "completed"
    return None if period["state"] in DONE and not seen_as_done else "failed"


def stretches(periods: list[Period], rerun: bool) -> list[list[Period]]:
    """The unbroken ranges to give Airflow, one after another."""
    ranges: list[list[Period]] = []
    for how, group in groupby(periods, lambda period: behaviour(period, rerun)):
        for index, period in enumerate(group if how else []):
            if index and ranges[-1][-1]["end"] == period["start"]:
                ranges[-1].append(period)
            else:
                ranges.append([period])
    return ranges


def instant(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


class Backfill:
    def __init__(self, api: Api, query: dict[str, Any], rerun: bool) -> None:
        self.api, self.query, self.rerun = api, query, rerun
        self.dags: list[Dag] = self._plan()
        self.starts = {dag["dag_id"]: {period["start"] for period in dag["periods"]} for dag in self.dags}
        running = [dag["backfill"] for dag in self.dags if self._is_ours(dag, dag["backfill"])]
        self.attached = bool(running)
        self.to_run = {dag["dag_id"]: self._left_to_run(dag, running) for dag in self.dags}
        self.unsent = {dag_id: {each["start"] for each in periods} for dag_id, periods in self.to_run.items()}
        self.ours = {backfill["id"] for backfill in running}

    @property
    def done(self) -> bool:
        return not any(self.is_pending(dag, period) for dag in self.dags for period in dag["periods"])

    def is_pending(self, dag: Dag, period: Period) -> bool:
        return period["state"] not in ENDED or period["stale"] or period["start"] in self.unsent[dag["dag_id"]]

    def refuse_if_impossible(self) -> None:
        for dag in self.dags:
            name, other = dag["dag_id"], dag["backfill"]
            if not dag["scheduled"]:
                raise Problem(f"{name} has no schedule, so it has no days to backfill.")
            if not any(self.is_pending(dag, period) for period in dag["periods"]) and name != self.query["dag_id"]:
                continue
            _refuse_if_stopped(dag)
            if other and not self._is_ours(dag, other):
                days = f"{other['from_date'][:10]} to {other['to_date'][:10]}"
                raise Problem(f"Another backfill of {name} is running ({days}): wait for it, or stop it with --cancel.")

    def cancel(self) -> list[str]:
        running = [dag for dag in reversed(self.dags) if dag["backfill"]]
        if not running:
            raise Problem(f"No backfill of {', '.join(dag['dag_id'] for dag in self.dags)} is running.")
        for dag in running:
            self.api.put(f"/backfills/{dag['backfill']['id']}/cancel")
        return [dag["dag_id"] for dag in running]

    def advance(self) -> None:
        """Read the state, and start the next range of each DAG that has none running."""
        self.dags = [
            dag | {"periods": [each for each in dag["periods"] if each["start"] in self.starts[dag["dag_id"]]]}
            for dag in self._plan()
            if dag["dag_id"] in self.starts
        ]
        self._stop_if_cancelled()
        for dag in self.dags:
            unsent = self.unsent[dag["dag_id"]]
            unsent -= {each["start"] for each in dag["periods"] if each["state"] not in ("missing", *ENDED)}
            unsent |= {each["start"] for each in dag["periods"] if each["state"] == "missing"}
            if any(self.is_pending(dag, period) for period in dag["periods"]):
                _refuse_if_stopped(dag)
            if unsent and not dag["backfill"]:
                self._send_next(dag)
            if unsent:
                return  # Its downstream must not start on days that are about to run again.

    def _send_next(self, dag: Dag) -> None:
        unsent, rerun = self.unsent[dag["dag_id"]], self.rerun
        ranges = [each for each in stretches(dag["periods"], rerun) if unsent & {period["start"] for period in each}]
        if not ranges:  # Someone else ran them meanwhile.
            unsent.clear()
            return
        request = {
            "dag_id": dag["dag_id"],
            "from_date": ranges[0][0]["start"],
            "to_date": ranges[0][-1]["start"],
            "reprocess_behavior": behaviour(ranges[0][0], rerun),
            "max_active_runs": dag["max_active_runs"],
        }
        try:
            self.ours.add(self.api.post("/backfills", request)["id"])
        except ApiError as error:
            if error.status == 409:  # Airflow has yet to notice that the last one ended.
                return
            raise
        for period in ranges[0]:
            if period["start"] in unsent:
                period["state"] = "queued"
                unsent.remove(period["start"])

    def _stop_if_cancelled(self) -> None:
        for ended in self.ours - {dag["backfill"]["id"] for dag in self.dags if dag["backfill"]}:
            backfill = self.api.get(f"/backfills/{ended}")
            if backfill["is_paused"] and backfill["completed_at"]:
                raise Problem(f"The backfill of {backfill['dag_id']} was cancelled.")
            self.ours.remove(ended)

    def _plan(self) -> list[Dag]:
        return self.api.get("/stackkit/plan", prefix="", **self.query)["dags"]

    def _left_to_run(self, dag: Dag, running: list[dict[str, Any]]) -> list[Period]:
        wanted = ("missing", *ENDED) if self.rerun else ("missing", "failed")
        sent = self._sent_up_to(dag, running)
        return [
            period
            for period in dag["periods"]
            if period["state"] in (wanted if not sent or instant(period["start"]) > sent else ["missing"])
        ]

    def _sent_up_to(self, dag: Dag, running: list[dict[str, Any]]) -> datetime | None:
        """How far the command that we are attaching to got with this DAG. Its backfill may have ended since."""
        if not running:
            return None
        began = min(instant(backfill["created_at"]) for backfill in running)
        for last in self.api.get("/backfills", dag_id=dag["dag_id"], order_by="-id", limit=1)["backfills"]:
            if self._is_ours(dag, last) and (not last["completed_at"] or instant(last["completed_at"]) > began):
                return instant(last["to_date"])
        return None

    def _is_ours(self, dag: Dag, backfill: dict[str, Any] | None) -> bool:
        """Whether this very command would have made that backfill."""
        if not backfill or (backfill["reprocess_behavior"] == "completed") != self.rerun:
            return False
        ends = instant(backfill["from_date"]), instant(backfill["to_date"])
        ranges = stretches(dag["periods"], self.rerun)
        return any((instant(each[0]["start"]), instant(each[-1]["start"])) == ends for each in ranges)


def _refuse_if_stopped(dag: Dag) -> None:
    name = dag["dag_id"]
    if dag["import_error"]:
        raise Problem(f"The file of {name} cannot be imported, so nothing would run: see `scripts/stack check`.")
    if dag["paused"]:
        raise Problem(f"{name} is paused, so nothing would run: switch it on in the UI, then run this again.")
    if dag["backfill"] and dag["backfill"]["is_paused"]:
        raise Problem(f"The backfill of {name} is paused: resume it in the UI, or stop it with --cancel.")
