"""An HTTP server on loopback with one file, which counts its requests and the bytes it sends."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    requests = sent = 0
    has_ranges, token, drops_above = True, None, None

    def __init__(self, content):
        super().__init__(("127.0.0.1", 0), Handler)
        self.content, self.lock = content, threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/cube.tzp"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (status, body) = self.server, self.answer()
        is_dropped = server.drops_above is not None and len(body) > server.drops_above
        sent = b"" if self.command == "HEAD" else body[:100] if is_dropped else body
        with server.lock:
            server.requests += 1
            server.sent += len(sent)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(sent)

    do_HEAD = do_GET

    def answer(self):
        if self.path.partition("?")[0] != "/cube.tzp":
            return 404, b""
        if self.headers["Authorization"] != self.server.token:
            return 403, b""
        if not (self.server.has_ranges and self.headers["Range"]):
            return 200, self.server.content
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        return 206, self.server.content[first : last + 1]

    def log_message(self, *_):
        pass


@contextmanager
def served(content):
    with Server(content) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
