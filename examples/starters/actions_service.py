"""A stand-in for your service: orders in memory."""

from __future__ import annotations

import itertools
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

lock = threading.Lock()
numbers = itertools.count(1)
orders: dict[str, Json] = {}


def act(key: str, verb: str, body: Json) -> int:
    with lock:
        return load_change_save(key, verb, body)


def load_change_save(key: str, verb: str, body: Json) -> int:
    order = dict(orders.get(key, {}))
    time.sleep(0.001)  # As a round trip to a database would.
    if not order:
        return 404
    if verb == "DELETE":
        orders.pop(key, None)
        return 200
    if verb == "PATCH":
        order["note"] = body["note"]
    else:
        order["stock"] += body["amount"] if verb == "restock" else -body["amount"]
    if order["stock"] < 0:
        return 409
    orders[key] = {**order, "updated_at": time.time()}
    return 200


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        key, verb = [*self.path.split("/")[2:], "", ""][:2]
        if self.path == "/health":
            self.reply(200, {})
        elif not key:
            key = str(next(numbers))
            orders[key] = {"id": key, "name": body["name"], "note": None, "stock": 0}
            self.reply(201, orders[key])
        elif self.command == "GET":
            order = orders.get(key, {})
            self.reply(200 if order else 404, order)
        else:
            self.reply(act(key, verb or self.command, body), {})

    def reply(self, status: int, value: Json) -> None:
        body = json.dumps(value).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_DELETE = answer


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
