"""An HTTP server on loopback that records the requests to it, as a webhook receiver or an OTLP collector."""

import base64
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook

from tests.support.waiting import wait_until

SECRET = "whsec_" + base64.b64encode(b"a secret that signs test payloads").decode()


class ReceivedRequest(NamedTuple):
    headers: dict
    body: bytes
    status: int | None

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def event(self):
        """The payload. Raises if its signature is invalid."""
        return Webhook(SECRET).verify(self.body, self.headers)


class Receiver(ThreadingHTTPServer):
    """Responds with `status`, or never if that is None."""

    def __init__(self, status):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.requests, self.closed = status, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def list_events(self, event_type):
        """Return the data of the accepted events of `event_type`."""
        events = [request.event for request in self.requests if request.status == 200]
        return [event["data"] for event in events if event["type"] == event_type]

    async def wait_for_events(self, event_type, count=1):
        await wait_until(lambda: len(self.list_events(event_type)) >= count, 0.02)
        return self.list_events(event_type)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        self.server.requests.append(
            ReceivedRequest({key.lower(): value for key, value in self.headers.items()}, body, status)
        )
        if status is None:
            self.server.closed.wait()
            return
        self.send_response(status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def start_receiver(status=200):
    with Receiver(status) as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.closed.set()
            receiver.shutdown()
