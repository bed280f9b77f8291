"""Imported by each Celery worker: preloads what tasks need, and keeps watch over the worker."""

import gc
from threading import Thread
from typing import Any

from celery import signals

from stackops import liveness
from stackops.airflow_compat import bundle_cleaner
from stackops.celery import commits
from stackops.celery.huge_pages import use_huge_pages
from stackops.celery.watch import Watch
from stackops.preload import preload_for_tasks


@signals.celeryd_init.connect
def use_our_slots(conf: Any, **_: Any) -> None:
    conf.worker_autoscaler = "stackops.celery.slots:Slots"
    conf.worker_consumer = "stackops.celery.slots:SlotsConsumer"


@signals.worker_init.connect
def preload(**_: Any) -> None:
    commits.keep_tasks_to_one()  # First, since Celery goes on after an error here.
    preload_for_tasks()
    bundle_cleaner.end_if_needless()
    use_huge_pages()


@signals.worker_process_init.connect
@signals.worker_ready.connect  # Airflow has just undone it, but slots are still to be forked.
def keep_memory_shared(**_: Any) -> None:
    gc.freeze()


@signals.worker_ready.connect
def start_watch(sender: Any, **_: Any) -> None:
    watch = Watch(sender)
    signals.worker_shutting_down.connect(watch.sign_off, weak=False)
    Thread(target=watch.keep, daemon=True).start()


@signals.worker_shutting_down.connect
def let_it_drain(**_: Any) -> None:
    liveness.draining()
