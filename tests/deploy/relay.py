"""A proxy on 127.0.0.1 that delays, drops and cuts the requests to one coordinator.

It holds the coordinator's own certificate, so that it can tell one kind of request from another.
"""

import contextlib
import ssl
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.deploy.federation import HOST

# No answer ever comes; or the line closes before the coordinator has the request, after it has
# acted on it, or in the middle of its answer.
FAULTS = ("drop", "cut request", "cut answer", "cut half")


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_CONNECT(self):
        if self.path != self.server.target:
            return self.send_error(403)
        self.send_response(200)
        self.end_headers()
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def do_POST(self):
        relay, kind = self.server, self.path.rpartition("/")[2]
        body = self.rfile.read(int(self.headers["content-length"]))
        time.sleep(relay.delay)
        with relay.lock:
            fault = relay.fault(kind)
            relay.seen[kind, fault] += 1
        self.close_connection = fault is not None
        if fault == "drop":
            self.rfile.read()
        if fault in ("drop", "cut request"):
            return
        answer = relay.client.post(self.path, content=body, headers=dict(self.headers))
        if fault != "cut answer":
            head = (
                f"HTTP/1.1 {answer.status_code} -\r\ncontent-length: {len(answer.content)}\r\n\r\n"
            )
            whole = head.encode() + answer.content
            self.wfile.write(whole[: len(whole) // 2] if fault else whole)

    def finish(self):
        super().finish()
        self.request.close()

    def log_message(self, *_):
        pass


class Relay(ThreadingHTTPServer):
    """`fault(kind)` gives one of FAULTS for a request, or None."""

    request_queue_size = 128

    def __init__(self, roster, fault, delay=0.0):
        super().__init__((HOST, 0), Handler)
        self.target, self.fault, self.delay = roster.address, fault, delay
        self.url, self.seen = f"http://{HOST}:{self.server_port}", Counter()
        self.lock, self.tls = threading.Lock(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(*roster.tls_files())
        trust = ssl.create_default_context(cadata=roster.certificate)
        self.client = httpx.Client(base_url=f"https://{self.target}", verify=trust, trust_env=False)

    def handle_error(self, *_):
        pass  # Its callers hang up, and its coordinator comes and goes.

    @contextlib.contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        with self, self.client:
            try:
                yield self
            finally:
                self.shutdown()
