"""States of Airflow's database that the keeper should notice, and the alerts that the test stack has sent."""

import json
from datetime import UTC, datetime

from stackkit.alerts.listener import ERROR_KEY
from support.metadata import BUNDLE


def received(stack):
    lines = stack.service_log("alert-sink").splitlines()
    return [json.loads(line[line.index('{"channel"') :]) for line in lines if '{"channel"' in line]


def fail(metadata, dag_id, day, fields=None, /, **errors):
    """A failed run. Each task that is named failed with that error, or with none."""
    from airflow.models.xcom import XComModel

    run = metadata.add_run(dag_id, day, "running", tasks=dict.fromkeys(errors, "failed"), **fields or {})
    for task_id, error in errors.items():
        if error:
            place = {"dag_id": dag_id, "task_id": task_id, "run_id": run.run_id}
            XComModel.set(ERROR_KEY, error, serialize=False, session=metadata.session, **place)
    metadata.session.commit()
    metadata.set_run(run, "failed")
    return run


def new_backfill(metadata, dag_id):
    from airflow.models.backfill import Backfill

    now = datetime.now(UTC)
    metadata.session.add(backfill := Backfill(dag_id=dag_id, from_date=now, to_date=now))
    metadata.session.commit()
    return backfill.id


def cancelled_backfill_run(metadata, dag_id, day):
    from airflow.api_fastapi.core_api.routes.public.backfills import cancel_backfill
    from airflow.models.backfill import BackfillDagRun

    backfill_id = new_backfill(metadata, dag_id)
    run = metadata.add_run(dag_id, day, "queued", run_type="backfill", backfill_id=backfill_id)
    entry = BackfillDagRun(backfill_id=backfill_id, dag_run_id=run.id, logical_date=run.logical_date, sort_ordinal=1)
    metadata.session.add(entry)
    metadata.session.commit()
    cancel_backfill(backfill_id, metadata.session)
    metadata.session.commit()
    return run


def break_import(metadata, tracebacks):
    from airflow.dag_processing.collection import update_dag_parsing_results_in_db

    errors = {(BUNDLE, file): traceback for file, traceback in tracebacks.items()}
    update_dag_parsing_results_in_db(BUNDLE, None, [], errors, None, set(), metadata.session, files_parsed=set(errors))
    metadata.session.commit()
