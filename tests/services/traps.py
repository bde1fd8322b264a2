"""Small resources that invite a wrong verdict, each as a correct twin and a broken one.

Run: TWIN=correct|broken PORT=8000 python3 traps.py
Create with POST /RESOURCE, read with GET /RESOURCE/ID, and act with POST /RESOURCE/ID/ACTION?n=RACER&word=WORD.

The correct twin holds a document's lock for a whole action. The broken one loads the document, waits, and saves
all of it back. The wait ends as soon as a second request has loaded the same document, so a burst shows the race.
"""

import copy
import itertools
import json
import os
import random
import threading
import time
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

BROKEN = {"correct": False, "broken": True}[os.environ.get("TWIN", "correct")]
WAIT = 0.003
ids = itertools.count(1)
resources = {}
stored = {}


class Refused(Exception):
    """Ends an action with a status. What it changed is kept only if `keeps` is set."""

    def __init__(self, status, keeps=False):
        self.status, self.keeps = status, keeps


class Row:
    def __init__(self, document):
        self.document = document
        self.lock = threading.Lock()
        self.loads = threading.Condition()
        self.loaded = 0

    def load_and_wait(self):
        with self.loads:
            document = copy.deepcopy(self.document)
            self.loaded += 1
            self.loads.notify_all()
            self.loads.wait_for(lambda: self.loaded > 1, WAIT)
        return document


class Resource:
    """A subclass is a resource. Its other public methods are its actions, which change `doc` in place."""

    def __init_subclass__(cls):
        resources[cls.__name__.lower()] = cls()

    def create(self, key, word):
        return {}

    def read(self, doc):
        return doc

    def saved(self, before, doc):
        """Runs before each save."""

    def run(self, row, action):
        if not BROKEN:
            with row.lock:
                return self.apply(row, copy.deepcopy(row.document), action)
        try:
            doc = row.load_and_wait()
            with row.lock:
                return self.apply(row, doc, action)
        finally:
            with row.loads:
                row.loaded -= 1

    def apply(self, row, doc, action):
        before = copy.deepcopy(doc)
        try:
            reply = action(doc)
        except Refused as refusal:
            if refusal.keeps:
                row.document = doc
            raise
        self.saved(before, doc)
        row.document = doc
        return reply


class Counted:
    """One plain action, so that a trap has a write to lose."""

    def add(self, doc, n, word):
        doc["total"] = doc.get("total", 0) + 1


def now():
    return datetime.now(UTC).isoformat()


# Values that vary by themselves.


class Clock(Counted, Resource):
    """Ticks now and then, so that identical runs mostly agree. One of its clocks has no telling name."""

    def saved(self, before, doc):
        doc["updated_at"] = int(time.time())
        doc["slot"] = int(time.monotonic() * 4)


class Derived(Counted, Resource):
    """Has values that are made from its id, and one that appears only after two actions."""

    def create(self, key, word):
        return {"id": key, "url": f"/derived/{key}", "shard": key // 7}

    def saved(self, before, doc):
        if doc["total"] > 1:
            doc["badge"] = f"b{doc['id']}"


class Picked(Counted, Resource):
    """Picks a value at random, and one of them seldom."""

    def saved(self, before, doc):
        doc["worker"] = random.choice("ab")
        doc["sampled"] = random.random() < 0.15


class Viewed(Counted, Resource):
    """Each read changes it."""

    def read(self, doc):
        doc["views"] = doc.get("views", 0) + 1
        return {**doc, "request": uuid.uuid4().hex}


class Feed(Counted, Resource):
    """Shows a list that grows with every document."""

    def read(self, doc):
        return {**doc, "others": list(range(len(stored) % 1000))}


class Children(Resource):
    """Its rows have new ids, and come in no order."""

    def add(self, doc, n, word):
        doc.setdefault("rows", []).append({"id": next(ids), "name": f"r{n}"})

    def read(self, doc):
        rows = doc.get("rows", [])
        return {"rows": random.sample(rows, len(rows))}


class Keyed(Resource):
    """A map whose keys are generated."""

    def create(self, key, word):
        return {"files": {}}

    def add(self, doc, n, word):
        doc["files"][uuid.uuid4().hex] = {"name": f"f{n}"}


# Lost writes that a plain mask would hide.


class Hidden:
    """Only `note` is racy, and it saves back all that it loaded."""

    def note(self, doc, n, word):
        doc["note"] = f"n{n}"

    def run(self, row, action):
        if action.name == "note":
            return super().run(row, action)
        time.sleep(WAIT / 3)
        with row.lock:
            return self.apply(row, copy.deepcopy(row.document), action)


class Paid(Hidden, Resource):
    def create(self, key, word):
        return {"paid_at": None}

    def pay(self, doc, n, word):
        doc["paid_at"] = now()


class Token(Hidden, Resource):
    def create(self, key, word):
        return {"token": uuid.uuid4().hex}

    def rotate(self, doc, n, word):
        doc["token"] = uuid.uuid4().hex


class Email(Hidden, Resource):
    def create(self, key, word):
        return {"email": f"old-{word}@example.com"}

    def change(self, doc, n, word):
        doc["email"] = f"new{n}-{word}@example.com"


class Sorted(Hidden, Resource):
    def create(self, key, word):
        return {"items": ["a", "b", "c"]}

    def reverse(self, doc, n, word):
        doc["items"].reverse()


# Versions.


class Versioned(Resource):
    """Skips a save that changes nothing, but decides that before it takes the lock."""

    def create(self, key, word):
        return {"version": 1, "done": False}

    def finish(self, doc, n, word):
        doc["done"] = True

    def run(self, row, action):
        was_done = row.document["done"]
        time.sleep(WAIT)
        with row.lock:
            if not was_done:
                row.document = {"version": row.document["version"] + 1, "done": True}


class Revised(Resource):
    """The broken twin gives two bodies one version."""

    def create(self, key, word):
        return {"version": 1}

    def edit(self, doc, n, word):
        doc.update(body=f"b{n}", version=doc["version"] + 1)


class Liked(Resource):
    """Its count rises with every change, but is no version. The broken twin counts one like twice."""

    def create(self, key, word):
        return {"likes": 0, "liked": False}

    def like(self, doc, n, word):
        doc["liked"] = True

    def apply(self, row, doc, action):
        if not doc["liked"]:
            row.document = {"likes": row.document["likes"] + 1, "liked": True}


# Answers.


class Refusing(Counted, Resource):
    """Refuses whoever meets a lock, as NOWAIT does. The broken twin refuses it and then saves all the same."""

    def run(self, row, action):
        is_first = row.lock.acquire(blocking=False)
        if is_first:
            time.sleep(WAIT)
        elif BROKEN:
            row.lock.acquire()
        else:
            raise Refused(423)
        try:
            self.apply(row, copy.deepcopy(row.document), action)
        finally:
            row.lock.release()
        if not is_first:
            raise Refused(423)


class Crashing(Resource):
    """Answers 500 to whoever met a lock: after all of its work, or in the broken twin after half."""

    def create(self, key, word):
        return {"lines": 0, "total": 0}

    def add(self, doc, n, word):
        doc.update(lines=doc["lines"] + 1, total=doc["total"] + 5)

    def run(self, row, action):
        met_lock = not row.lock.acquire(blocking=False)
        if met_lock:
            row.lock.acquire()
        try:
            time.sleep(WAIT)
            total = row.document["total"]
            self.apply(row, copy.deepcopy(row.document), action)
            if met_lock and BROKEN:
                row.document["total"] = total
        finally:
            row.lock.release()
        if met_lock:
            raise Refused(500)


class Flaky(Counted, Resource):
    """Now and then answers 500, before or after its work."""

    calls = itertools.count(1)

    def run(self, row, action):
        call = next(self.calls) % 13
        if call != 5:
            super().run(row, action)
        if call in (5, 11):
            raise Refused(500)


class Pin(Resource):
    """A wrong PIN is refused, and counted."""

    def guess(self, doc, n, word):
        doc["failures"] = doc.get("failures", 0) + 1
        raise Refused(403, keeps=True)


class Stock(Resource):
    """In the broken twin both requests succeed, and leave what one would."""

    def create(self, key, word):
        return {"stock": 10}

    def take(self, doc, n, word):
        if doc["stock"] < 6:
            raise Refused(409)
        doc["stock"] -= 6


class Quota(Resource):
    """Takes four members. Only the check is racy."""

    def create(self, key, word):
        return {"members": []}

    def join(self, doc, n, word):
        if len(doc["members"]) >= 4:
            raise Refused(409)
        return f"m{n}"

    def apply(self, row, doc, action):
        row.document["members"].append(action(doc))


class Shipped(Resource):
    """Its last action works only after two others, and only that one is racy."""

    def create(self, key, word):
        return {"state": "new"}

    def step(self, doc, before, after):
        if doc["state"] != before:
            raise Refused(409)
        doc["state"] = after

    def pay(self, doc, n, word):
        self.step(doc, "new", "paid")

    def pack(self, doc, n, word):
        self.step(doc, "paid", "packed")

    def ship(self, doc, n, word):
        self.step(doc, "packed", "sent")

    def run(self, row, action):
        if action.name == "ship":
            return super().run(row, action)
        with row.lock:
            return self.apply(row, copy.deepcopy(row.document), action)


class Ticket(Resource):
    """Only its replies show that two callers got one ticket."""

    def create(self, key, word):
        return {"drawn": 0, "first": key * 1000}

    def draw(self, doc, n, word):
        return {"ticket": doc["first"] + doc["drawn"]}

    def apply(self, row, doc, action):
        row.document["drawn"] += 1
        return action(doc)


class Cancelled(Resource):
    """Two racing cancels both succeed in either twin, which loses nothing."""

    def cancel(self, doc, n, word):
        if doc.get("cancelled"):
            raise Refused(409)
        doc["cancelled"] = True

    def run(self, row, action):
        doc = copy.deepcopy(row.document)
        time.sleep(WAIT)
        return self.apply(row, doc, action)


class Cart(Resource):
    """One action makes two writes, and another may rightly come between them."""

    def create(self, key, word):
        return {"cart": [], "bought": []}

    def put(self, doc, n, word):
        doc["cart"].append(f"i{n}")

    def buy(self, doc, n, word):
        doc["bought"].append(doc["cart"])
        doc["cart"] = []


class Audited(Resource):
    """The broken twin logs a stale "from", and loses no write."""

    def create(self, key, word):
        return {"state": "new", "log": []}

    def move(self, doc, n, word):
        return {"from": doc["state"], "to": f"s{n}"}

    def apply(self, row, doc, action):
        line = action(doc)
        row.document = {"state": line["to"], "log": [*row.document["log"], line]}


# Actions that cannot be tested.


class Unseen(Counted, Resource):
    """The read shows that something was saved, but not the password."""

    def password(self, doc, n, word):
        pass

    def saved(self, before, doc):
        doc.update(updated_at=now(), version=doc.get("version", 0) + 1)


class Queued(Counted, Resource):
    """Answers at once, and stores much later."""

    def run(self, row, action):
        timer = threading.Timer(30, super().run, (row, action))
        timer.daemon = True
        timer.start()


class Forbidden(Counted, Resource):
    def approve(self, doc, n, word):
        raise Refused(403)


class Shared(Counted, Resource):
    """All its documents show one stock."""

    stock = 1_000_000

    def buy(self, doc, n, word):
        Shared.stock -= 1

    def read(self, doc):
        return {**doc, "stock": Shared.stock}


class Negative(Resource):
    """Goes below zero one request at a time, which only an invariant can see."""

    def create(self, key, word):
        return {"balance": 10}

    def spend(self, doc, n, word):
        doc["balance"] -= 6


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def answer(self):
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        name, key, verb = [*url.path.split("/")[1:], None, None][:3]
        if name == "health":
            return {}
        resource = resources[name]
        if key is None:
            key = next(ids)
            stored[str(key)] = Row(resource.create(key, query["word"]))
            return {"id": key}
        row = stored[key]
        if verb is None:
            with row.lock:
                return copy.deepcopy(resource.read(row.document))

        def action(doc):
            return getattr(resource, verb)(doc, query["n"], query["word"])

        action.name = verb
        return resource.run(row, action)

    def do_GET(self):
        try:
            status, reply = 200, self.answer() or {}
        except Refused as refusal:
            status, reply = refusal.status, {"error": "not now"}
        body = json.dumps(reply).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
