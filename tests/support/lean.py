"""A stack of its own for tests that stop, destroy or upgrade one, with few DAGs so that it starts quickly."""

import contextlib
import shutil

from stackctl.preparing import prepare
from support.deployment import Deployment

PIPELINES = ("sales", "customers")


def keep_few_samples(deployment):
    for folder in (deployment.dags / "samples").glob("*/"):
        if folder.is_dir() and folder.name not in PIPELINES:
            shutil.rmtree(folder)


@contextlib.contextmanager
def lean_deployment(root, **settings):
    """Built, and not yet started."""
    deployment = Deployment(
        root,
        SAMPLE_DATA="false",
        LOAD_TWINS="false",
        DATABRICKS_STANDIN="0",
        INTAKE_SETTLE_TIME="1",
        INTAKE_WATCH_INTERVAL="3",
    )
    keep_few_samples(deployment)
    prepare(deployment.control)
    deployment.write_settings(deployment.settings() | settings)
    try:
        yield deployment
    finally:
        deployment.destroy()
