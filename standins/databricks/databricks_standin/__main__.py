"""Serve the workspace, unless a real one is configured."""

import logging
import os
import signal
import sys

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", stream=sys.stdout)

if os.environ.get("DATABRICKS_HOST"):
    logging.getLogger(__name__).info("DATABRICKS_HOST names a real workspace, so the stand-in serves nothing.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    signal.pause()
else:
    # Imported here so that the idle process stays small.
    from databricks_standin.server import serve

    serve()
