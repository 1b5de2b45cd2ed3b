"""A loopback stand-in for the Hub's LFS path and file downloads, for the real client to talk to."""

import hashlib
import json
import re
import threading
from base64 import b64decode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = None  # None until the repository exists
        self.files, self.blobs = {}, {}
        self.commits, self.requests = [], []
        self.failing_commit = None
        self.ranges = True
        self.limited = []  # parts of paths; each gets one 429
        self.faults = []  # (part of a path, what one GET of it meets: a status, "drop", "cut" or an Event to stall on)
        self.forgets = False  # for benchmarks, so that every push sends everything
        self.bytes_served = 0


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def blob_id(content):
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


def listing(hub, folder, recursive):
    entries, prefix = {}, folder and f"{folder}/"
    for name, content in hub.files.items():
        child, slash, _ = name.removeprefix(prefix).partition("/")
        if name.startswith(prefix) and slash and not recursive:
            entries[prefix + child] = {"type": "directory", "oid": COMMIT}
        elif name.startswith(prefix):
            entries[name] = {"type": "file", "size": len(content), "oid": blob_id(content)}
    return [entry | {"path": path} for path, entry in entries.items()]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    fault = None

    def reply(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if not self.fault:
            return self.wfile.write(body)
        self.wfile.write(body[: len(body) // 2])
        if isinstance(self.fault, threading.Event):
            self.fault.wait(60)
        return None

    def receive(self):
        self.server.requests.append((self.command, self.path, self.headers.get("Authorization")))
        return (
            self.server,
            unquote(urlparse(self.path).path),
            self.rfile.read(int(self.headers.get("Content-Length", 0))),
        )

    def is_limited(self, path):
        if part := next((part for part in self.server.limited if part in path), None):
            self.server.limited.remove(part)
            self.reply({"error": "slow down"}, 429, Retry_After="0")
        return part

    def do_GET(self):
        hub, path, _ = self.receive()
        if self.is_limited(path):
            return None
        if entry := next((entry for entry in hub.faults if entry[0] in path), None):
            hub.faults.remove(entry)
            if isinstance(entry[1], int):
                return self.reply({"error": "try again"}, entry[1])
            if entry[1] == "drop":
                return None
            self.fault = entry[1]
        if hub.private is None:
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        if "/revision/" in path:
            return self.reply({"id": "me/data", "sha": COMMIT, "private": hub.private})
        if path == "/api/datasets/me/data":
            return self.reply({"id": "me/data", "sha": COMMIT, "private": hub.private})
        if "/tree/" in path:
            return self.reply(listing(hub, re.sub(r".*/tree/\w+/?", "", path), "recursive=true" in self.path.lower()))
        content = hub.files.get(re.sub(r".*/resolve/\w+/", "", path))
        if content is None:
            return self.reply({}, 404, X_Error_Code="EntryNotFound")
        wanted = hub.ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        content = content[int(wanted[1]) : int(wanted[2]) + 1] if wanted else content
        hub.bytes_served += len(content)
        return self.reply(content, 206 if wanted else 200)

    def do_PUT(self):
        hub, _, body = self.receive()
        hub.blobs[hashlib.sha256(body).hexdigest()] = body
        self.reply({})

    def do_POST(self):
        hub, path, body = self.receive()
        if self.is_limited(path):
            return None
        if path == "/api/repos/create":
            hub.private = json.loads(body).get("visibility") == "private"
            return self.reply({"url": f"{hub.url}/datasets/me/data"})
        if "/preupload/" in path:
            modes = {
                file["path"]: "lfs" if file["path"].endswith(".tar") else "regular"
                for file in json.loads(body)["files"]
            }
            return self.reply(
                {"files": [{"path": n, "uploadMode": mode, "shouldIgnore": False} for n, mode in modes.items()]}
            )
        if path.endswith("/objects/batch"):
            upload = {"actions": {"upload": {"href": f"{hub.url}/blob"}}}
            return self.reply(
                {"objects": [o | ({} if o["oid"] in hub.blobs else upload) for o in json.loads(body)["objects"]]}
            )
        if "/commit/" in path:
            return self.commit(hub, [json.loads(line) for line in body.splitlines()][1:])
        return self.reply({})

    def commit(self, hub, lines):
        if hub.failing_commit == len(hub.commits):
            hub.failing_commit = None
            return self.reply({"error": "try again"}, 400)
        for line in lines:
            value = line["value"]
            if line["key"] == "deletedFile":
                del hub.files[value["path"]]
            else:
                hub.files[value["path"]] = hub.blobs[value["oid"]] if "oid" in value else b64decode(value["content"])
        hub.commits.append([line["value"]["path"] for line in lines])
        if hub.forgets:
            hub.files, hub.blobs = {}, {}
        return self.reply({"commitUrl": f"{hub.url}/datasets/me/data/commit/{COMMIT}", "commitOid": COMMIT})
