"""Takes email on port 2525 and webhooks on 8025, and prints one JSON line for each message.

While /tmp/down exists, it refuses both.
"""

import email
import email.policy
import json
import socketserver
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DOWN = Path("/tmp/down")


def record(channel, subject, body):
    sys.stdout.write(json.dumps({"channel": channel, "subject": subject, "body": body}) + "\n")
    sys.stdout.flush()


class Mail(socketserver.StreamRequestHandler):
    """Just enough SMTP: the Airflow image, in which this runs, has no library for a server."""

    def handle(self):
        if DOWN.exists():
            self.wfile.write(b"421 Not now\r\n")
            return
        self.wfile.write(b"220 alert-sink\r\n")
        for line in self.rfile:
            command = line[:4].upper()
            if command == b"QUIT":
                self.wfile.write(b"221 Bye\r\n")
                return
            if command == b"DATA":
                self.wfile.write(b"354 Go on\r\n")
                self.receive()
            self.wfile.write(b"250 OK\r\n")

    def receive(self):
        lines = []
        for line in self.rfile:
            if line == b".\r\n":
                message = email.message_from_bytes(b"".join(lines), policy=email.policy.default)
                record("email", str(message["Subject"]), message.get_content())
                return
            lines.append(line.removeprefix(b"."))


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (down := DOWN.exists()):
            record("webhook", message["subject"], message["body"])
        self.send_response(503 if down else 204)
        self.end_headers()

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    socketserver.ThreadingTCPServer.allow_reuse_address = True
    mail = socketserver.ThreadingTCPServer(("", 2525), Mail)
    threading.Thread(target=mail.serve_forever, daemon=True).start()
    ThreadingHTTPServer(("", 8025), Webhook).serve_forever()
