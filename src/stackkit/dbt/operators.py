"""The task that runs dbt for one step."""

from __future__ import annotations

import json
import shutil
import subprocess
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException

from stackkit.days import run_period
from stackkit.dbt import command, parsing
from stackkit.dbt.steps import Step
from stackkit.facts import record
from stackkit.periods import Period

if TYPE_CHECKING:
    from stackkit.dbt.project import DbtProject

PARSED = "partial_parse.msgpack"


class DbtOperator(BaseOperator):
    ui_color = "#ffe3dc"

    def __init__(self, *, project: DbtProject, step: Step, **options: Any) -> None:
        super().__init__(**options)
        self.project, self.step = project, step
        self.process: subprocess.Popen[str] | None = None

    @property
    def code_files(self) -> list[Path]:
        """What its rows depend on. So do `code_settings`."""
        return self.project.files_of(self.step)

    @property
    def code_settings(self) -> str:
        return self.step.settings

    def execute(self, context: Any) -> None:
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        from stackkit.dbt import warehouse

        if not self.step.selectors:
            raise AirflowFailException(f"{self.project.folder} has no tests. Add one, or take this check out.")
        period = run_period(context)
        variables = self.project.variables | command.day_variables(period)
        hook: Any = PostgresHook(self.project.conn_id)
        with closing(hook.get_conn()) as connection, TemporaryDirectory(prefix="dbt-") as temporary:
            connection.autocommit = True
            warehouse.create_schemas(connection, self.step.schemas)
            dropped = [self.step.views[name] for name in warehouse.reserve(connection, self.step)]
            login, options = warehouse.login(connection)
            zone = command.session_zone(period, options)
            output = Path(temporary)
            arguments = [
                *command.command_line("build", self.project.folder, output, variables),
                *("--indirect-selection=empty", "--select", *self.step.selectors.values(), *dropped),
                *(["--full-refresh"] if self._in_full(context["dag_run"], period) else []),
            ]
            # dbt reads the whole project again whenever a variable differs, so the tasks of one day share their work.
            shared = parsing.cache_entry(self.project.folder, self.project.schema, variables, login | {"password": ""})
            with suppress(FileNotFoundError):
                shutil.copy(shared / PARSED, output)
            environment = command.environment(login, self.project.schema) | options
            first_build = self.step.model_by_day and not warehouse.exists(connection, self.step.writes[0])
            with warehouse.ending_sessions(connection) as name:
                status = self._run(arguments, output, environment | zone | {"PGAPPNAME": name})
            if first_build:
                self._refuse_other_days(connection, variables, zone)
            with suppress(FileNotFoundError):
                (output / PARSED).replace(shared / PARSED)
            report = output / "run_results.json"
            results = json.loads(report.read_bytes())["results"] if report.exists() else []
        self._judge(status, results)
        for result in results:
            if result["unique_id"] == self.step.model_by_day:
                record(rows=result["adapter_response"].get("rows_affected"))

    def on_kill(self) -> None:
        if self.process:
            self.process.kill()

    def _refuse_other_days(self, connection: Any, variables: dict[str, Any], zone: dict[str, str]) -> None:
        from stackkit.dbt import warehouse

        table, column, day = self.step.writes[0], self.step.day_column, variables["business_day"]
        if zone:
            connection.execute("SELECT set_config('timezone', %s, false)", [zone["PGTZ"]])
        if warehouse.exists(connection, table) and warehouse.drop_if_of_other_days(
            connection, table, column, day, variables["last_day"]
        ):
            raise AirflowFailException(
                f"{self.step.name} selects rows whose {column} is not {day}. Each run would add them again."
            )

    def _in_full(self, run: Any, period: Period) -> bool:
        if self.step.kind in ("seed", "materialized_view"):  # dbt would otherwise keep their old columns or query.
            return True
        rebuilt = self.step.ignores_the_day and bool(self.project.rebuild_incremental)
        return rebuilt and not only_adds_rows(run, period, datetime.now(UTC))

    def _run(self, arguments: list[str], output: Path, environment: dict[str, str]) -> int:
        streams: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(arguments, cwd=output, env=environment, text=True, errors="replace", **streams)
        try:
            assert self.process.stdout
            for line in self.process.stdout:
                self.log.info("%s", line.rstrip())
            return self.process.wait()
        finally:
            self.process.kill()  # After a timeout it must not outlive the locks.
            self.process.wait()
            self.process = None

    def _judge(self, status: int, results: list[dict[str, Any]]) -> None:
        failed = [result for result in results if result["status"] in ("error", "fail")]
        for result in (result for result in failed if result.get("compiled_code")):
            self.log.info("The SQL of %s:\n%s", result["unique_id"], result["compiled_code"].strip())
        if failed:
            message = "\n".join(f"{result['unique_id']}: {result['message']}" for result in failed)
            raise (AirflowFailException if any(map(self._is_final, failed)) else command.DbtError)(message)
        if status:
            raise command.DbtError(f"dbt ended with status {status}. The reason is in this task's log.")
        if missing := self.step.selectors.keys() - {result["unique_id"] for result in results}:
            raise command.DbtError(f"dbt did not run {', '.join(sorted(missing))}. Is it disabled on this day?")

    def _is_final(self, result: dict[str, Any]) -> bool:
        """A database error may pass. So may a difference between two models, while another day is half built."""
        if result["status"] == "fail":
            return result["unique_id"] not in self.step.joint_tests
        return "Compilation Error" in (result["message"] or "")


def only_adds_rows(run: Any, period: Period, now: datetime) -> bool:
    """True for the first scheduled run of the newest period. Any other may follow a change to older rows."""
    return run.run_type == "scheduled" and not run.clear_number and now - period.end < period.end - period.start
