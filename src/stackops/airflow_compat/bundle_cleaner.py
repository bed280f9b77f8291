"""Each worker starts a process that deletes old versions of DAG bundles. It would hold a copy of Airflow.

The setting that turns it off also makes the worker swallow the errors of its start.
"""

import multiprocessing

from airflow.configuration import conf

WITHOUT_VERSIONS = "airflow.dag_processing.bundles.local.LocalDagBundle"


def end_if_needless() -> None:
    """In the worker's main process, before it has slots."""
    bundles = conf.getjson("dag_processor", "dag_bundle_config_list")
    is_needless = isinstance(bundles, list) and all(bundle["classpath"] == WITHOUT_VERSIONS for bundle in bundles)
    helpers = multiprocessing.active_children()  # The only other one would be the log server.
    if is_needless and len(helpers) == 1 and conf.getint("dag_processor", "stale_bundle_cleanup_interval") > 0:
        helpers[0].kill()
        helpers[0].join()
