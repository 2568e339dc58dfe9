"""A static host on loopback, with the gaps and faults that real ones have."""

import email.utils
import mimetypes
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}
CORS = {"Access-Control-Allow-Origin": "*"}
PIECE_BYTES = 1 << 16


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, headers):
        self.send_response(status)
        for name, value in (headers | self.server.headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        host, path = self.server, unquote(urlsplit(self.path).path)
        host.seen.append((path, self.headers["Range"], self.headers["Authorization"]))
        file = host.folder / (path[1:] + "index.html" * path.endswith("/"))
        if not file.is_file() and host.is_single_page:
            return self.reply(200, {"Content-Type": "text/html"})
        if not file.is_file():
            return self.reply(404, {})
        size, is_range = file.stat().st_size, host.has_ranges and self.headers["Range"]
        at = int(self.headers["Range"][6:-1]) if is_range else 0
        headers = {
            "Content-Type": mimetypes.guess_type(file)[0] or "application/octet-stream",
            "Last-Modified": email.utils.formatdate(file.stat().st_mtime, usegmt=True),
        }
        if host.tells_length:
            headers["Content-Length"] = size - at
        if is_range:
            headers["Content-Range"] = f"bytes {at}-{size - 1}/{size}"
        self.reply(206 if is_range else 200, headers)
        with file.open("rb") as opened:
            opened.seek(at)
            while (piece := opened.read(PIECE_BYTES)) and host.may_send(path, at):
                self.wfile.write(piece)
                at += len(piece)
        return None


class StaticHost(ThreadingHTTPServer):
    has_ranges = tells_length = True
    is_single_page = False
    request_queue_size = 64

    def __init__(self, folder, headers=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.headers = Path(folder), headers or {}
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []  # The path, Range and Authorization of each request.
        self.may_send = lambda path, at: True  # False cuts the connection.
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        pass  # Clients hang up on purpose.

    def server_close(self):
        self.shutdown()
        super().server_close()
