"""Writes to a store through Hermes's own SessionDB, one JSON request a line."""

import json
import sqlite3
import sys
from pathlib import Path
from typing import Any

from hermes_state import SessionDB


def query(path: Path, sql: str) -> list[Any]:
    connection = sqlite3.connect(path, timeout=1)
    try:
        return connection.execute(sql).fetchall()
    finally:
        connection.close()


def main() -> None:
    path = Path(sys.argv[1])
    store = SessionDB(db_path=path)
    for line in sys.stdin:
        method, arguments = json.loads(line)
        result = query(path, **arguments) if method == "query" else getattr(store, method)(**arguments)
        print(json.dumps(result, default=str), flush=True)
    store.close()


main()
