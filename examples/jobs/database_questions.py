"""Answers questions over a SQLite database. Reading is free, and each write waits for your approval.

python examples/jobs/database_questions.py PROVIDER/ID
"""

import sqlite3
import sys
from typing import Any

from smolith import CodeAgent, LiteLLMModel, tool

SCHEMA = "CREATE TABLE parts (name TEXT PRIMARY KEY, in_stock INTEGER, minimum INTEGER)"
database = sqlite3.connect(":memory:")
with database:
    database.execute(SCHEMA)
    database.executemany("INSERT INTO parts VALUES (?, ?, ?)", [("bolt", 120, 50), ("hinge", 4, 10), ("nut", 75, 50)])

READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)


@tool(safe_to_repeat=True)
def query(sql: str) -> list[Any]:
    """Runs a SELECT statement, and returns its rows."""
    # SQLite decides what counts as reading. Looking at the text would let a write slip through.
    database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY)
    return database.execute(sql).fetchall()


@tool(needs_approval=True)
def change(sql: str) -> int:
    """Runs an INSERT, UPDATE or DELETE statement, and returns how many rows it changed."""
    database.set_authorizer(lambda *_: sqlite3.SQLITE_OK)
    with database:
        return database.execute(sql).rowcount


agent = CodeAgent([query, change], LiteLLMModel(sys.argv[1]), instructions=f"Schema: {SCHEMA}", approver="terminal")
print(agent.run("Which parts are below their minimum?"))
print(agent.run("A delivery came: bring those up to their minimum.", reset=False))
print(query("SELECT name, in_stock FROM parts"))
