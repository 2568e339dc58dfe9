"""A Hugging Face hub on loopback, with a second server as the storage for large files."""

import hashlib
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

MODEL = "acme/tiny"
LARGE = (".safetensors", ".gguf")
LISTING = "(listing)"  # This stands for a file's name in requests to the API.
PAGE_FILES = 4


@dataclass
class Seen:
    server: str  # "hub" or "storage"
    method: str
    target: str
    file: str
    range: str | None
    authorization: str | None
    time: float


def checksum(name, content):
    if name.endswith(LARGE):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def tree_entry(name, content):
    entry = {"type": "file", "oid": checksum(name, content), "size": len(content), "path": name}
    if name.endswith(LARGE):  # The outer oid is then that of the file's pointer.
        entry |= {"oid": "f" * 40, "lfs": {"oid": entry["oid"], "size": len(content)}}
    return entry


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, headers, body=b"", length=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": length or len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server.hub
        path = urlsplit(self.path).path
        is_api = path.startswith("/api/models/")
        parts = f"{path.removeprefix('/api/models')}/{LISTING}" if is_api else path
        _, org, name, route, revision, file = map(unquote, parts.split("/", 5))
        token = self.headers["Authorization"]
        request = (self.command, self.path, file, self.headers["Range"], token, time.monotonic())
        hub.seen.append(Seen(self.server.role, *request))
        commit = hub.refs.get(revision, revision)
        not_found = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
        if hub.down:
            self.close_connection = True
        elif hub.refusals.get(file):
            self.reply(*hub.refusals[file].pop(0))
        elif token and token == hub.expired_token:
            self.reply(401, {"X-Error-Message": "The token has expired"})
        elif f"{org}/{name}" == "acme/old-name":
            self.reply(307, {"Location": self.path.replace("acme/old-name", hub.name)})
        elif f"{org}/{name}" != hub.name and hub.redirects:
            self.reply(401, {"X-Error-Code": "RepoNotFound"})
        elif f"{org}/{name}" != hub.name or (is_api and not hub.lists):
            self.reply(404, {})
        elif commit not in hub.commits:
            self.reply(404, {"X-Error-Code": "RevisionNotFound"} if hub.explains_404 else {})
        elif is_api:
            self.answer_api(hub, route, commit)
        elif self.server.role == "hub" and hub.authorization not in (None, token):
            self.reply(401, {"X-Error-Code": "GatedRepo"}, b"Access is restricted.")
        elif file not in hub.commits[commit]:
            self.reply(404, not_found if hub.explains_404 else {})
        else:
            self.answer_for_file(hub, route, commit, file)

    def answer_api(self, hub, route, commit):
        if route == "revision":
            return self.reply(200, {}, json.dumps({"id": hub.name, "sha": commit}).encode())
        files = hub.commits[commit]
        folders = sorted({name.rpartition("/")[0] for name in files} - {""})
        entries = [{"type": "directory", "oid": "d" * 40, "path": name} for name in folders]
        entries += [tree_entry(*file) for file in sorted(files.items())]
        address = urlsplit(self.path)
        first = int(parse_qs(address.query).get("cursor", ["0"])[0])
        end = first + PAGE_FILES
        link = f'<{hub.url}{address.path}?recursive=true&cursor={end}>; rel="next"'
        headers = {"Link": link} if end < len(entries) else {}
        return self.reply(200, headers, json.dumps(entries[first:end]).encode())

    def answer_for_file(self, hub, route, commit, file):
        content = hub.commits[commit][file]
        etag = f'"{checksum(file, content)}"'
        if not hub.redirects:
            fields = {"X-Repo-Commit": commit, "ETag": f"W/{etag}"} | hub.header_overrides
            self.send_content(hub, file, content, fields)
        elif route == "resolve":
            fields = {"X-Repo-Commit": commit, "X-Linked-Etag": etag}
            place = f"/{hub.name}/stored/{commit}/{quote(file)}"
            if file.endswith(LARGE):
                fields |= {"X-Linked-Size": len(content), "Location": hub.storage_url + place}
                self.reply(302, fields)
            else:
                fields["Location"] = hub.small_files_url + place
                self.reply(307, fields, b"Temporary redirect.")
        else:
            in_storage = self.server.role == "storage"
            fields = {"ETag": f'"{"e" * 64}"'} if in_storage else {"ETag": etag}
            self.send_content(hub, file, content, fields | {"X-Repo-Commit": commit})

    def send_content(self, hub, file, content, headers):
        faults = hub.faults.get(file) if self.command == "GET" else None
        fault = faults.pop(0) if faults else None
        if fault == "busy":
            return self.reply(503, {"Retry-After": 0}, b"Try later.")
        if fault == "corrupt":
            content = content[:-1] + bytes([content[-1] ^ 1])
        if fault == "corrupt header":
            at = content.index(b"rope.freq_base") + 19  # This is within its value.
            content = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        if fault == "too long":
            content += b"more"
        status = 200
        if self.headers["Range"] and fault != "ignore range":
            first = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {first}-{len(content) - 1}/{len(content)}"
            status, content = 206, content[first:]
        self.close_connection = fault == "drop"
        sent = content[: len(content) // 2] if fault == "drop" else content
        return self.reply(status, headers, sent, len(content))


class MockHub:
    def __init__(self, files):
        self.commits = {}
        self.refs = {}
        self.name = MODEL
        self.publish(files)
        self.seen = []
        self.faults = {}  # Maps a file to the faults of its next downloads.
        self.refusals = {}  # For a file: the status and headers for each of its next requests.
        self.lists = True  # Some mirrors have no API.
        self.explains_404 = True  # Some mirrors give no X-Error-Code.
        self.expired_token = None
        self.header_overrides = {}
        self.redirects = True  # As the real hub does. Mirrors answer at once.
        self.authorization = None  # The header that it demands.
        self.small_files_url = ""  # Small files are redirected there, if it is set.
        self.down = False
        self.servers = [self.start("hub"), self.start("storage")]
        self.url, self.storage_url = (f"http://127.0.0.1:{s.server_port}" for s in self.servers)

    def publish(self, files, ref="main"):
        self.refs[ref] = f"{len(self.commits) + 1:040x}"
        self.commits[self.refs[ref]] = dict(files)
        return self.refs[ref]

    @property
    def main(self):
        return self.refs["main"]

    @property
    def files(self):
        return self.commits[self.main]

    def start(self, role):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        server.handle_error = lambda *_: None  # Clients hang up on purpose.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def downloads(self):
        """The files asked for since the last call, once for each try."""
        seen, self.seen = self.seen, []
        return [s.file for s in seen if s.method == "GET" and "/resolve/" in s.target]
