"""A Hugging Face hub on the loopback interface, with one repository and faults to order."""

import hashlib
import json
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPOSITORY = "owner/model"
FILES_A_PAGE = 4


@dataclass
class Request:
    path: str
    authorization: str | None
    first_byte: int


def is_large(name: str) -> bool:
    return name.endswith((".safetensors", ".gguf"))


def git_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def checksum(name: str, content: bytes) -> str:
    return hashlib.sha256(content).hexdigest() if is_large(name) else git_hash(content)


class MockHub(ThreadingHTTPServer):
    def __init__(self, files: dict[str, bytes], tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files = files
        self.commit = "a" * 40
        self.requests: list[Request] = []
        self.served: dict[str, bytes] = {}  # sent in place of a file's listed content
        self.listed_checksum: str | None = None  # listed in place of every large file's own
        self.refusal: tuple[int, str] | None = None  # the status and error code of every download
        self.most_bytes: int | None = None  # the connection drops after this much of a large file
        self.honours_ranges = True
        self.storage_url: str | None = None  # large files redirect there
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def downloads(self) -> list[str]:
        """The files asked for, in order."""
        return [request.path.split("/", 5)[5] for request in self.requests if "/resolve/" in request.path]

    def listing(self) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = [{"type": "directory", "oid": "b" * 40, "size": 0, "path": "folder"}]
        for name, content in self.files.items():
            entries.append({"type": "file", "oid": git_hash(content), "size": len(content), "path": name})
            if is_large(name):
                oid = self.listed_checksum or checksum(name, content)
                entries[-1]["lfs"] = {"oid": oid, "size": len(content), "pointerSize": 130}
        return entries


class Handler(BaseHTTPRequestHandler):
    server: MockHub

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def answer(self, status: int, body: bytes, headers: dict[str, str], limit: int | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:limit])

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        path = unquote(url.path)
        first_byte = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")[0])
        self.server.requests.append(Request(path, self.headers.get("Authorization"), first_byte))
        if path.startswith(f"/api/models/{REPOSITORY}/tree/"):
            self.send_page(int(parse_qs(url.query).get("cursor", ["0"])[0]))
        elif path.startswith(f"/api/models/{REPOSITORY}"):
            self.answer(200, json.dumps({"id": REPOSITORY, "sha": self.server.commit}).encode(), {})
        elif path.startswith(f"/{REPOSITORY}/resolve/"):
            self.send_file(path.split("/", 5)[5], first_byte)
        else:
            self.answer(401, b"{}", {"X-Error-Code": "RepoNotFound"})

    def send_page(self, start: int) -> None:
        entries, end = self.server.listing(), start + FILES_A_PAGE
        link = f'<{self.server.url}{urlsplit(self.path).path}?recursive=true&cursor={end}>; rel="next"'
        self.answer(
            200, json.dumps(entries[start:end]).encode(), {"Link": link} if end < len(entries) else {}
        )

    def send_file(self, name: str, first_byte: int) -> None:
        hub = self.server
        headers = {"X-Repo-Commit": hub.commit}
        if hub.refusal:
            self.answer(hub.refusal[0], b"refused", {"X-Error-Code": hub.refusal[1]})
        elif name not in hub.files:
            self.answer(404, b"", {**headers, "X-Error-Code": "EntryNotFound"})
        elif hub.storage_url and is_large(name):
            self.answer(
                302, b"moved", {"Location": f"{hub.storage_url}/{REPOSITORY}/resolve/x/{quote(name)}"}
            )
        else:
            content = hub.served.get(name, hub.files[name])
            start = first_byte if hub.honours_ranges else 0
            headers["ETag"] = f'"{checksum(name, hub.files[name])}"'
            if start:
                headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
            self.answer(
                206 if start else 200, content[start:], headers, hub.most_bytes if is_large(name) else None
            )
