"""A file server on loopback that honours ranges, and can break its connections or answer with errors."""

import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from zipfile import ZipFile


def zipped(members):
    """Return the bytes of a zip archive with these names and contents."""
    buffer = BytesIO()
    with ZipFile(buffer, "w") as contents:
        for name, content in members.items():
            contents.writestr(name, content)
    return buffer.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path[1:]
        if server.errors:
            self.send_error(server.errors.pop(0))
            return
        if name not in server.files:
            self.send_error(404)
            return
        body = server.files[name]
        stamp, start = f'"{sha256(body).hexdigest()}"', 0
        if server.ranges and self.headers["If-Range"] == stamp:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        if start >= len(body):
            self.send_error(416)
            return
        server.asked.append((name, start))
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        self.send_header("ETag", stamp)
        self.end_headers()
        self.wfile.write(body[start : server.dies_at][: server.most_bytes])

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """Yield a server that serves its `files`, and lists each request's name and first byte in `asked`.

    It first answers with each status in `errors`. It cuts every answer after `most_bytes` bytes, and at the
    offset `dies_at` of a file.
    """
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.asked, server.ranges = {}, [], True
        server.most_bytes = server.dies_at = None
        server.errors = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
