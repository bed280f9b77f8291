"""Leaves the version of the code that a task runs in an XCom, where the keeper finds it.

A task reads its files at different moments. If one is saved meanwhile, it may have read either text, and says so.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk import BaseSensorOperator

from stackkit.alerts.sending import on_stack
from stackkit.code_versions import EDITED, files_of, version_of, xcom_keys


class CodeReporter:
    def __init__(self) -> None:
        self.began = 0.0
        self.task_instance: Any = None
        self.found: dict[Path, os.stat_result] = {}
        self.modules: list[Any] = []

    @hookimpl
    def on_starting(self, component: Any) -> None:
        self.began, self.task_instance = time.time(), None  # Before the DAG's file is read.

    @hookimpl
    def on_task_instance_running(self, previous_state: object, task_instance: Any) -> None:
        # A sensor makes nothing, and may well have begun to wait before the day's edit.
        task = task_instance.task
        if self.began and not isinstance(task, BaseSensorOperator) and files_of(task.dag) and on_stack():
            self.task_instance, self.found, self.modules = task_instance, _look(task.dag), list(sys.modules.values())
            self._report(edited=any(file.st_ctime >= self.began for file in self.found.values()))

    @hookimpl
    def before_stopping(self, component: Any) -> None:
        if not self.task_instance:
            return
        from stackkit.fingerprints import fingerprint

        dag = self.task_instance.task.dag
        if saved := {path for path, _ in _written(_look(dag)) ^ _written(self.found)}:
            # A module that was loaded before the task began is not read again, so it may be formatted meanwhile.
            loaded = {getattr(module, "__dict__", {}).get("__file__") for module in self.modules} | {dag.fileloc}
            if not set(map(str, saved)) <= loaded or fingerprint(dag) != files_of(dag):
                self._report(edited=True)

    def _report(self, *, edited: bool) -> None:
        version = version_of(files_of(self.task_instance.task.dag)) + (f"{EDITED}{self.began:.0f}" if edited else "")
        for key in xcom_keys(self.task_instance.id, version):
            self.task_instance.xcom_push(key, True)


def _look(dag: Any) -> dict[Path, os.stat_result]:
    from stackkit.fingerprints import path_of  # Every service loads this plugin, and only tasks need that.

    found = {}
    for path in (path_of(dag, name) for name in files_of(dag)):
        with suppress(OSError):  # It is gone, or the name stands for settings.
            found[path] = path.stat()
    return found


def _written(files: dict[Path, os.stat_result]) -> set[tuple[Path, int]]:
    return {(path, file.st_mtime_ns) for path, file in files.items()}
