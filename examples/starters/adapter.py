"""Your own code, behind lostwrite's process protocol: one JSON request a line in, one reply a line out.

    lostwrite run --exec 'python3 adapter.py devices.db'
    lostwrite run --exec 'python3 adapter.py devices.db' --model counter

Each client runs its own copy. Replace write, add and read with calls to your code. Log to standard error.
"""

import json
import sqlite3
import sys
from typing import Any

Json = dict[str, Any]

db = sqlite3.connect(sys.argv[1], timeout=10, isolation_level=None)
db.executescript("""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS device (id TEXT PRIMARY KEY, content TEXT, stamps TEXT);
""")


def load(doc: str) -> tuple[Any, Json]:
    row = db.execute("SELECT content, stamps FROM device WHERE id = ?", [doc]).fetchone()
    return (json.loads(row[0]), json.loads(row[1])) if row else (None, {})


def save(doc: str, content: Any, stamps: Json) -> None:
    db.execute("REPLACE INTO device VALUES (?, ?, ?)", [doc, json.dumps(content), json.dumps(stamps)])


def merge(content: Json, stamps: Json, patch: Json, ts: int) -> None:
    """Takes each leaf that is newer than the stored one. A null deletes the leaf, and its stamp stays."""
    for key, value in patch.items():
        if isinstance(value, dict):
            merge(content.setdefault(key, {}), stamps.setdefault(key, {}), value, ts)
        elif ts > stamps.get(key, 0):
            content[key], stamps[key] = value, ts


def write(doc: str, patch: Json, ts: int) -> Json:
    with db:
        db.execute("BEGIN IMMEDIATE")  # To see a failure, take this lock out.
        content, stamps = load(doc)
        content = content or {}
        merge(content, stamps, patch, ts)
        save(doc, content, stamps)
    return {"type": "ok"}


def add(doc: str, amount: int) -> Json:
    with db:
        db.execute("BEGIN IMMEDIATE")
        saw = load(doc)[0] or 0
        save(doc, saw + amount, {})
    return {"type": "ok", "saw": saw}


def read(doc: str) -> Json:
    return {"type": "ok", "value": load(doc)[0]}  # None if there is no document.


for line in sys.stdin:
    request = json.loads(line)
    try:
        if request["f"] == "write":
            reply = write(request["doc"], request["value"], request["ts"])
        elif request["f"] == "add":
            reply = add(request["doc"], request["value"])
        else:
            reply = read(request["doc"])
    except sqlite3.Error as error:
        # "info" means that it may have happened. Say "fail" only if it certainly did not, as for a conflict.
        reply = {"type": "info", "error": str(error)}
    print(json.dumps(reply), flush=True)
