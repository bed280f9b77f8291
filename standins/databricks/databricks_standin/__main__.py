"""Serve the workspace, unless a real one is configured."""

import logging
import os
import signal

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

if os.environ.get("DATABRICKS_HOST"):
    logging.getLogger(__name__).info(
        "DATABRICKS_HOST names a real workspace, so the stand-in serves nothing."
    )
    signal.sigwait({signal.SIGTERM, signal.SIGINT})
else:
    # Imported here so that the idle process stays small.
    from databricks_standin.server import serve

    serve()
