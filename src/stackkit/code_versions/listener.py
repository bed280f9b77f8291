"""Leaves the version of the code that a task runs in an XCom, where the keeper finds it.

A task reads its files at different moments. If one is saved meanwhile, it may have read either text, and says so.
"""

import os
import time
from contextlib import suppress
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk import BaseSensorOperator

from stackkit.alerts.sending import on_stack
from stackkit.code_versions import EDITED, files_of, report, version_of


class CodeReporter:
    def __init__(self) -> None:
        self.began = 0.0
        self.task_instance: Any = None
        self.found: dict[str, os.stat_result] = {}

    @hookimpl
    def on_starting(self, component: Any) -> None:
        self.began, self.task_instance = time.time(), None  # Before the DAG's file is read.

    @hookimpl
    def on_task_instance_running(self, previous_state: object, task_instance: Any) -> None:
        # A sensor makes nothing, and may well have begun to wait before the day's edit.
        task = task_instance.task
        if self.began and not isinstance(task, BaseSensorOperator) and files_of(task.dag) and on_stack():
            self.task_instance, self.found = task_instance, _look(task.dag)
            self._report(edited=any(file.st_ctime >= self.began for file in self.found.values()))

    @hookimpl
    def before_stopping(self, component: Any) -> None:
        if self.task_instance and _written(_look(self.task_instance.task.dag)) != _written(self.found):
            self._report(edited=True)

    def _report(self, *, edited: bool) -> None:
        version = version_of(files_of(self.task_instance.task.dag)) + (f"{EDITED}{self.began:.0f}" if edited else "")
        self.task_instance.xcom_push(*report(self.task_instance.id, version))


def _look(dag: Any) -> dict[str, os.stat_result]:
    from stackkit.fingerprints import path_of  # Every service loads this plugin, and only tasks need that.

    found = {}
    for name in files_of(dag):
        with suppress(OSError):  # It is gone, or the name stands for settings.
            found[name] = path_of(dag, name).stat()
    return found


def _written(files: dict[str, os.stat_result]) -> dict[str, int]:
    return {name: file.st_mtime_ns for name, file in files.items()}
