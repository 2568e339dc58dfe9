"""An OpenAI-compatible server whose replies a test writes, faults and all."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def event(value):
    return f"data: {json.dumps(value)}\n\n"


def chunk(text, finish_reason=None, index=0, **fields):
    choice = {"index": index, "text": text, "finish_reason": finish_reason}
    return event({"choices": [choice], **fields})


def usage(tokens):
    return event({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": tokens}})


DONE = "data: [DONE]\n\n"
HANG_UP = object()


class MockServer(ThreadingHTTPServer):
    """Request i gets replies[i], or the last of them.

    A reply is a status and a body, or the parts of a stream. A part is text, a function to call
    at that point, or HANG_UP.
    """

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = replies
        self.requests = []  # The path, headers and body of each.
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client may hang up on a reply that it dislikes."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server = self.server
        with server.lock:
            reply = server.replies[min(len(server.requests), len(server.replies) - 1)]
            server.requests.append((self.path, self.headers, body))
        status, parts = (reply[0], [reply[1]]) if isinstance(reply, tuple) else (200, reply)
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for part in parts:
            if part is HANG_UP:
                self.close_connection = True
                return
            if callable(part):
                part()
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part.encode()), part.encode()))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
