"""A stand-in for the Hugging Face hub on the loopback interface, with large files on a second server."""

import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

REPOSITORY = "owner/model"
FORMER_NAME = "owner/former"


class Request(NamedTuple):
    server: str
    method: str
    path: str
    authorization: str | None
    range: str | None


def is_large(name):
    return name.endswith((".gguf", ".safetensors"))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, headers=None, body=b"", cut=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])

    def do_GET(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        role = "storage" if self.server is hub.storage else "hub"
        hub.requests.append(
            Request(role, self.command, path, self.headers["Authorization"], self.headers["Range"])
        )
        if hub.refusals.get(role):
            self.reply(hub.refusals[role].pop(), {"Retry-After": hub.retry_seconds})
        elif role == "storage":
            self.send_large(hub, hub.damage(hub.files[path[1:]]))
        elif hub.outage:
            self.reply(hub.outage, {"Retry-After": 0}, b"<html>Later</html>")
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.reply(401, {"X-Error-Message": "Access is restricted"})
        elif hub.gate and "/resolve/" in path and self.headers["Authorization"] != f"Bearer {hub.gate}":
            self.reply(403 if self.headers["Authorization"] else 401, {"X-Error-Code": "GatedRepo"})
        elif hub.moved_to:
            self.reply(307, {"Location": hub.moved_to + self.path})
        elif path.startswith("/api/resolve-cache/"):
            self.send_small(hub, path.split("/", 3)[3])
        elif FORMER_NAME in path:
            self.reply(307, {"Location": self.path.replace(FORMER_NAME, REPOSITORY)})
        elif path == f"/api/models/{REPOSITORY}/revision/main":
            listing = {"sha": hub.commit, "siblings": [{"rfilename": name} for name in hub.files]}
            self.reply(200, body=json.dumps(listing).encode())
        elif path.startswith(f"/{REPOSITORY}/resolve/") and path.split("/", 5)[5] in hub.files:
            self.resolve(hub, path.split("/", 5)[5])
        else:
            self.reply(404)

    do_HEAD = do_GET

    def resolve(self, hub, name):
        headers = {"X-Repo-Commit": hub.commit}
        if not is_large(name) and hub.redirects_small_files:
            headers |= {"X-Linked-Etag": f'"{hub.etag(name)}"'}
            self.reply(307, headers | {"Location": f"/api/resolve-cache/{quote(name)}"}, b"Moved")
            return
        if not is_large(name):
            self.send_small(hub, name)
            return
        headers |= {"X-Linked-Etag": f'"{hub.etag(name)}"', "X-Linked-Size": len(hub.files[name])}
        self.reply(302, headers | {"Location": f"{url_of(hub.storage)}/{quote(name)}"}, b"Found")

    def send_small(self, hub, name):
        headers, data = {"X-Repo-Commit": hub.commit, "ETag": f'W/"{hub.etag(name)}"'}, hub.files[name]
        if hub.compresses and self.headers["Accept-Encoding"] != "identity":
            headers, data = headers | {"Content-Encoding": "gzip"}, gzip.compress(data)
        self.reply(200, headers, hub.damage_small(data) if self.command == "GET" else data)

    def send_large(self, hub, data):
        headers = {"ETag": f'"{"f" * 64}"'}
        if not (self.headers["Range"] and hub.honours_ranges):
            self.reply(200, headers, data, hub.cut)
            return
        first = int(self.headers["Range"].removeprefix("bytes=").partition("-")[0])
        headers["Content-Range"] = f"bytes {first}-{len(data) - 1}/{len(data)}"
        self.reply(206, headers, data[first:], hub.cut)


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class MockHub:
    def __init__(self):
        self.files = {}
        self.requests = []
        self.token = None
        self.gate = None  # the token whose owner has accepted the terms
        self.moved_to = None  # a URL to redirect everything to
        self.refusals = {}  # for "hub" or "storage", statuses to answer with first
        self.retry_seconds = 0
        self.redirects_small_files = self.compresses = False
        self.damage_small = lambda data: data
        self.outage = None  # a status to answer everything with
        self.cut = None  # storage hangs up after this many bytes
        self.honours_ranges = True
        self.damage = lambda data: data
        self.server, self.storage = self.start(), self.start()
        self.url = url_of(self.server)

    def start(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def stop(self):
        for server in (self.server, self.storage):
            server.shutdown()
            server.server_close()

    @property
    def commit(self):
        return hashlib.sha1(repr([(name, self.etag(name)) for name in self.files]).encode()).hexdigest()

    def etag(self, name):
        data = self.files[name]
        if is_large(name):
            return hashlib.sha256(data).hexdigest()
        return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()

    def publish(self, folder, prefix=""):
        self.files |= {prefix + path.name: path.read_bytes() for path in folder.iterdir()}

    def downloads(self):
        """The names of the files whose contents were asked for, in order."""
        return [
            request.path.split("/", 5)[5]
            for request in self.requests
            if request.method == "GET" and request.path.startswith(f"/{REPOSITORY}/resolve/")
        ]
