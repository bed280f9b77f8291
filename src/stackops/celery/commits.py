"""Keeps each task to the commit that was current when it began.

On a target of `stack deploy` the DAG folder is a link, which a deploy turns to another commit while tasks run.
A task is given the folder behind it instead. The other half is in stackctl.deploy.server.
"""

import fcntl
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from airflow.configuration import conf
from celery import signals

from stackops.airflow_compat import dags_folder


class Pin:
    """Lives in a slot's process, from which each task's is forked."""

    def __init__(self, link: Path) -> None:
        self.link, self.undo = link, ExitStack()

    def hold(self, **_: Any) -> None:
        with ExitStack() as gate:
            _share(self.link.readlink().parents[1], gate)  # A deploy can hold new tasks back here.
            dags = self.link.resolve()
            _share(dags.parent, self.undo)  # It is not pruned while the task runs.
        self.undo.callback(dags_folder.use, str(self.link))
        dags_folder.use(str(dags))

        # `import include...` finds this commit's first, also in the task's own child processes.
        home, commit, before = str(self.link.parent), str(dags.parent), os.environ.get("PYTHONPATH", "")
        if home in sys.path:
            sys.path.insert(sys.path.index(home), commit)
            self.undo.callback(sys.path.remove, commit)
            folders = [
                each for folder in before.split(":") for each in ([commit, home] if folder == home else [folder])
            ]
            os.environ["PYTHONPATH"] = ":".join(folders)
            self.undo.callback(os.environ.update, PYTHONPATH=before)

    def release(self, **_: Any) -> None:
        self.undo.close()


def _share(folder: Path, until: ExitStack) -> None:
    held = os.open(folder, os.O_RDONLY)
    until.callback(os.close, held)
    fcntl.flock(held, fcntl.LOCK_SH)
    until.callback(fcntl.flock, held, fcntl.LOCK_UN)  # A process that the task left behind would keep it.


def keep_tasks_to_one() -> None:
    link = Path(conf.get_mandatory_value("core", "dags_folder"))
    if link.is_symlink() and link.readlink().parent.name == "current":
        pin = Pin(link)
        signals.task_prerun.connect(pin.hold, weak=False)
        signals.task_postrun.connect(pin.release, weak=False)
