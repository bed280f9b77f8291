"""Test twins: a production DAG's tasks on test connections, with checks after them. See docs/testing.md."""

import os

from stackkit.twins.marks import ENVIRONMENT_VARIABLE

if ENVIRONMENT_VARIABLE in os.environ:  # A twin's task started this process, which loads Airflow's plugins.
    from stackkit.twins.variables import refuse_writes_by_twins

    refuse_writes_by_twins()
