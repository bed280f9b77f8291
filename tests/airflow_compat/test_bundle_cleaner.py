"""The process that Airflow's worker starts for old versions of bundles, and when it is ended."""

import json
import multiprocessing

import pytest
from airflow.providers.celery.cli import celery_command

from stackops.airflow_compat import bundle_cleaner

GIT = {"name": "other", "classpath": "airflow.providers.git.bundles.git.GitDagBundle", "kwargs": {}}


@pytest.mark.parametrize(("bundles", "left"), [(None, 0), ([GIT], 1)])
def test_it_stays_only_where_a_bundle_can_have_versions(monkeypatch, bundles, left):
    if bundles:
        monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", json.dumps(bundles))
    monkeypatch.setattr(multiprocessing.process, "_children", set())  # Without those of other tests.
    with celery_command._run_stale_bundle_cleanup():
        [helper] = multiprocessing.active_children()
        bundle_cleaner.end_if_needless()
        assert len(multiprocessing.active_children()) == left
        helper.kill()
    helper.join()
