"""What a run prints: the tasks' own logs and tracebacks, with secrets hidden, and none of Airflow's bookkeeping."""

import logging
import sys
import traceback
from pathlib import Path
from typing import Any

import airflow
import structlog
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout

import stackkit
import stackops
from stackkit.airflow_compat.alerts import masked

# Loggers, by how their names begin. The longest that fits decides whether a line is shown.
SHOWN = {
    "": True,
    "airflow": False,
    "airflow.providers": True,
    "airflow.task.": True,
    "airflow.triggers": True,
    "httpx": False,
    "supervisor": False,
    "paramiko": False,
    "asyncssh": False,
}
# What Airflow says around each task. The run says it better.
BOOKKEEPING = (
    *("::group::", "::endgroup::", "Task failed with exception", "Pushing xcom", "Done. Returned value was"),
    *("Pausing task as", "Rescheduling task"),
)
MACHINERY = tuple(str(Path(module.__file__ or "").parent) + "/" for module in (airflow, stackops, stackkit))


def show_logs() -> None:
    # In place, since the loggers that exist already hold this list.
    structlog.get_config()["processors"][:] = [_print_event]
    logging.root.handlers[:] = [_Handler()]


def traceback_of(error: BaseException) -> str:
    """From the first frame that is not Airflow's or ours. A refusal of theirs needs none."""
    first = error.__traceback__
    while first and first.tb_frame.f_code.co_filename.startswith((*MACHINERY, "<", sys.base_prefix + "/lib/")):
        first = first.tb_next
    if first or isinstance(error, AirflowFailException | AirflowSensorTimeout):
        lines = traceback.format_exception(type(error), error, first, chain=bool(first))
    else:
        lines = traceback.format_exception(error, limit=-3)
    return masked("".join(lines).rstrip())


def _print_line(logger: str, level: str, text: str, error: Any) -> None:
    if SHOWN[max(filter(logger.startswith, SHOWN), key=len)] and not text.startswith(BOOKKEEPING):
        print(masked(text if level == "info" else f"{level.upper()}: {text}"))
        if error:
            print(traceback_of(error))


def _print_event(logger: Any, level: str, event: dict[str, Any]) -> Any:
    if "site-packages" in str(event.get("filename")):  # One library's warning to another.
        raise structlog.DropEvent
    name = event.pop("logger_name", None) or event.pop("logger", None) or getattr(logger, "name", None) or ""
    text, arguments, raised = str(event.pop("event", "")), event.pop("positional_args", ()), event.pop("exc_info", None)
    error = raised if isinstance(raised, BaseException) else sys.exception() if raised else None
    fields = [f"{key}={value}" for key, value in event.items()]
    _print_line(name, level, " ".join([text % arguments if arguments else text, *fields]), error)
    raise structlog.DropEvent


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = record.getMessage()
        except (TypeError, ValueError):
            self.handleError(record)
        else:
            _print_line(record.name, record.levelname.lower(), text, record.exc_info and record.exc_info[1])


class Masking:
    """Standard output, for what a task prints."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(masked(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
