"""Your own code's actions, behind lostwrite's process protocol: one JSON request a line in, one reply a line out.

    lostwrite run --exec 'python3 actions_adapter.py wallets.db' --model actions

Each client runs its own copy. Replace the functions with calls to your code. Log to standard error.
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
    CREATE TABLE IF NOT EXISTS wallet (id TEXT PRIMARY KEY, balance INTEGER);
""")


def create(doc: str) -> Json:
    db.execute("INSERT INTO wallet VALUES (?, 0)", [doc])
    return {"type": "ok"}


def read(doc: str) -> Json:
    row = db.execute("SELECT balance FROM wallet WHERE id = ?", [doc]).fetchone()
    return {"type": "ok", "value": {"balance": row[0]} if row else None}


def add(doc: str, amount: int) -> Json:
    with db:
        db.execute("BEGIN IMMEDIATE")  # To see a failure, take this lock out.
        balance = read(doc)["value"]["balance"] + amount
        if balance < 0:
            return {"type": "fail", "error": "not enough money"}
        db.execute("UPDATE wallet SET balance = ? WHERE id = ?", [balance, doc])
    return {"type": "ok"}


AMOUNTS = {"deposit": 100, "withdraw": -60}

for line in sys.stdin:
    request = json.loads(line)
    try:
        if request["f"] == "actions":
            reply: Json = {"type": "ok", "value": list(AMOUNTS)}
        elif request["f"] == "create":
            reply = create(request["doc"])
        elif request["f"] == "act":
            # request["value"]["racer"] is a number for making values that differ between racers.
            reply = add(request["doc"], AMOUNTS[request["value"]["action"]])
        else:
            reply = read(request["doc"])
    except sqlite3.Error as error:
        # "info" means that it may have happened. Say "fail" only if it certainly did not.
        reply = {"type": "info", "error": str(error)}
    print(json.dumps(reply), flush=True)
