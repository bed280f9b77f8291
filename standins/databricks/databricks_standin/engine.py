"""Moves runs through their life cycle.

Each step reads only the stored run and the clock, so a restart goes on where it stopped.
"""

import asyncio
import contextlib
import logging
from dataclasses import asdict

from databricks_standin import parameters, rules
from databricks_standin.config import Config
from databricks_standin.executor import Execution, Executor
from databricks_standin.job_settings import upstream_keys
from databricks_standin.model import Attempt, Cluster, Round, Run, now
from databricks_standin.protocol import Json
from databricks_standin.store import Store

log = logging.getLogger(__name__)
STEP_SECONDS = 0.25
RESTARTED = {"error": "The stand-in restarted while the notebook was executing. Repair the run."}


class Engine:
    def __init__(self, config: Config, store: Store) -> None:
        self._config = config
        self._store = store
        self._executor = Executor()
        self._executions: dict[int, Execution] = {}
        self._wake = asyncio.Event()

    def begin(self, run: Run, tasks: list[Json]) -> None:
        """Start the original run or a repair; or queue it, or skip it."""
        run.rounds.append(Round(id=self._store.new_id() if run.rounds else run.id))
        for task in tasks:
            run.add_attempt(self._store.new_id(), task)
        limit = run.settings["max_concurrent_runs"]
        full = f"The job has reached its limit of {limit} concurrent runs."
        if self._has_room(run):
            self._admit(run)
        elif limit and run.settings["queue"]["enabled"]:
            run.current.message = full
        else:
            for part in (*run.unfinished(), run.current):
                part.end("MAXIMUM_CONCURRENT_RUNS_REACHED", full, state="SKIPPED")
        self._store.save_run(run)
        self._wake.set()

    def cancel(self, run: Run, any_id: int) -> None:
        """Cancel the run, or only the task's run with this id."""
        target = run.current if any_id == run.id else run.attempt(any_id)
        target.stop("CANCELED", "Run cancelled by user.")
        self._store.save_run(run)

    async def work(self) -> None:
        while True:
            self._wake.clear()
            for run in list(self._store.active.values()):
                before = asdict(run)
                self._step(run)
                if asdict(run) != before:
                    self._store.save_run(run)
                    self._wake.set()
            # With no run in flight there is nothing to poll.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(STEP_SECONDS if self._store.active else None):
                    await self._wake.wait()
            await asyncio.sleep(0)

    def _has_room(self, run: Run) -> bool:
        """First come, first served: queued runs ahead of this one count too."""
        taken, ahead = 0, True
        for other in self._store.active.values():
            if other is run:
                ahead = False
            elif other.job_id == run.job_id and (ahead or other.current.admitted_at):
                taken += 1
        return bool(taken < run.settings["max_concurrent_runs"])

    def _admit(self, run: Run) -> None:
        run.current.state, run.current.message, run.current.admitted_at = "RUNNING", "", now()

    def _step(self, run: Run) -> None:
        current = run.current
        if current.state == "QUEUED" and self._has_room(run):
            self._admit(run)
        if _overdue(current.admitted_at, run.settings):
            current.stop("TIMEDOUT", "Run timed out.")
        latest = run.latest()
        for attempt in run.unfinished():
            if current.stopping_as:
                attempt.stop("CANCELED", current.message)
            if attempt.executed_at:
                self._watch(attempt)
            elif attempt.stopping_as:
                attempt.end(attempt.stopping_as, attempt.message)
            elif current.admitted_at:
                self._prepare(run, attempt, latest)
            if not current.stopping_as and rules.deserves_retry(attempt):
                latest[attempt.key] = self._retry(run, attempt)
        self._stop_unused_clusters(run)
        if not run.unfinished():
            rules.conclude(run)
            log.info("Run %s of %r ended: %s", run.id, run.name, current.result)

    def _prepare(self, run: Run, attempt: Attempt, latest: dict[str, Attempt]) -> None:
        if attempt.state != "PENDING":
            upstream = [latest[key] for key in upstream_keys(attempt.task) if key in latest]
            if now() < attempt.not_before or not all(each.ended for each in upstream):
                return
            results = [each.result for each in upstream]
            if result := rules.result_without_running(attempt.task["run_if"], results):
                attempt.end(result, f"Its condition, {attempt.task['run_if']}, was not met.")
                return
            attempt.state, attempt.start_time = "PENDING", now()
            attempt.cluster_id = self._cluster_id_for(run, attempt)
        cluster = next((each for each in run.clusters if each.id == attempt.cluster_id), None)
        if cluster and now() < cluster.ready_time:
            attempt.message = "Waiting for cluster"
        elif len(self._executions) >= self._config.max_notebooks:
            attempt.message = "Waiting for another notebook to end (DATABRICKS_MAX_NOTEBOOKS)"
        else:
            self._execute(run, attempt, cluster.spec if cluster else {})

    def _execute(self, run: Run, attempt: Attempt, cluster: Json) -> None:
        attempt.state, attempt.message, attempt.executed_at = "RUNNING", "In run", now()
        attempt.parameters = parameters.widgets(run, attempt)
        # Saved first, so that no crash leads to an execution that the record lacks.
        self._store.save_run(run)
        path = attempt.task["notebook_task"]["notebook_path"]
        execution = self._executor.start(path, attempt.parameters, cluster)
        execution.output.add_done_callback(lambda _: self._wake.set())
        self._executions[attempt.id] = execution

    def _watch(self, attempt: Attempt) -> None:
        execution = self._executions.get(attempt.id)
        if execution and not execution.output.done():
            if _overdue(attempt.executed_at, attempt.task):
                attempt.stop("TIMEDOUT", "Run timed out.")
            if attempt.stopping_as:
                execution.kill()
            return
        self._executions.pop(attempt.id, None)
        output = execution.output.result() if execution else RESTARTED
        if attempt.stopping_as:
            output = {"logs": output.get("logs", ""), "error": attempt.message}
            attempt.end(attempt.stopping_as, attempt.message)
        elif "error" in output:
            attempt.end("FAILED", "Workload failed, see run output for details.")
        else:
            attempt.end("SUCCESS")
        self._store.save_output(attempt.id, output)

    def _retry(self, run: Run, failed: Attempt) -> Attempt:
        attempt = run.add_attempt(self._store.new_id(), failed.task)
        attempt.state, attempt.retries_used = "WAITING_FOR_RETRY", failed.retries_used + 1
        attempt.not_before = failed.start_time + failed.task["min_retry_interval_millis"]
        return attempt

    def _cluster_id_for(self, run: Run, attempt: Attempt) -> str | None:
        """Start the task's cluster unless it is up. Serverless tasks have none."""
        key = attempt.task.get("job_cluster_key") or None
        for cluster in run.clusters:
            if key and cluster.job_cluster_key == key and not cluster.stop_time:
                return cluster.id
        shared = {c["job_cluster_key"]: c["new_cluster"] for c in run.settings["job_clusters"]}
        spec = shared[key] if key else attempt.task.get("new_cluster")
        if not spec:
            return attempt.task.get("existing_cluster_id") or None
        cluster = Cluster(
            id=f"job-{self._store.new_id()}",
            job_cluster_key=key,
            spec=spec,
            start_time=now(),
            ready_time=now() + int(self._config.cluster_start_seconds * 1000),
        )
        run.clusters.append(cluster)
        return cluster.id

    def _stop_unused_clusters(self, run: Run) -> None:
        unfinished = run.unfinished()
        ids = {attempt.cluster_id for attempt in unfinished}
        keys = {attempt.task.get("job_cluster_key") for attempt in unfinished} - {None}
        for cluster in run.clusters:
            if not (cluster.stop_time or cluster.id in ids or cluster.job_cluster_key in keys):
                cluster.stop_time = now()


def _overdue(since: int, settings: Json) -> bool:
    timeout = settings["timeout_seconds"]
    return bool(since and timeout and now() > since + timeout * 1000)
