"""A stand-in for your service: JSON documents behind ETags, in memory."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

lock = threading.Lock()
documents: dict[str, tuple[int, bytes]] = {"/health": (0, b"{}")}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path in documents:
            self.reply(200, *documents[self.path])
        else:
            self.reply(404)

    def do_POST(self) -> None:
        body = self.body()
        with lock:
            number = len(documents)
            documents[f"{self.path}/{number}"] = (1, body)
        self.reply(201, 1, json.dumps({"id": number}).encode())

    def do_PUT(self) -> None:
        body = self.body()
        with lock:
            version, _ = documents[self.path]
            is_current = self.headers["If-Match"] in (None, f'"{version}"')
            if is_current:
                documents[self.path] = (version + 1, body)
        self.reply(200 if is_current else 412)

    def body(self) -> bytes:
        return self.rfile.read(int(self.headers["Content-Length"]))

    def reply(self, status: int, version: int = 0, body: bytes = b"{}") -> None:
        self.send_response_only(status)
        self.send_header("ETag", f'"{version}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
