"""Imports PySpark and Sail once, then forks a process for each notebook. See executor.py."""

import gc
import json
import os
import socketserver
import sys
import tempfile

from databricks_standin import notebook


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = request_queue_size = 4096  # The engine sets the bound.


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        os.setsid()  # So that cancelling also reaches what the notebook started.
        os.nice(5)  # The API, and Airflow beside it, go first.
        self.wfile.write(b"%d\n" % os.getpid())
        request = json.loads(self.rfile.readline())
        os.chdir(request["folder"])
        tempfile.tempdir = os.environ["TMPDIR"] = request["folder"]
        log = os.open(request["log"], os.O_WRONLY | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        outcome = notebook.execute(request["path"], request["file"], request["parameters"], request["cluster"])
        self.wfile.write(json.dumps(outcome).encode() + b"\n")


if __name__ == "__main__":
    with Server(sys.argv[1], Handler) as server:
        gc.freeze()  # Keeps the imported pages shared after a fork.
        sys.stdout.write("ready\n")
        sys.stdout.flush()
        server.serve_forever(poll_interval=5)
