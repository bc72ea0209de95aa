"""Loads an installed companion beside stand-ins for the Hermes internals that it uses.

usage: gateway.py HOME [request_id | bare]. A test drives it with one JSON command a line.
"""

import asyncio
import enum
import json
import logging
import re
import runpy
import sqlite3
import sys
import threading
import time
import types
from typing import Any

HOME, FLAVOUR = sys.argv[1], sys.argv[2]
lock = threading.Lock()
queues: dict[str, list["Entry"]] = {}
record: dict[str, list[Any]] = {"sent": [], "ended": [], "by_request_id": []}


class Entry:
    __slots__ = ("data", "event", "reason", "result")

    def __init__(self, data: dict[str, Any]) -> None:
        self.data, self.event = data, threading.Event()
        self.result: str | None = None
        self.reason: str | None = None


class Platform(enum.Enum):
    TELEGRAM = "telegram"


class Adapter:
    def __init__(self) -> None:
        self._approval_state: dict[str, str] = {}

    async def send(self, chat_id: str, content: str, metadata: dict[str, Any]) -> Any:
        error = {"404": "Chat not found", "408": "Timed out"}.get(chat_id)
        await asyncio.sleep(0.02)
        record["sent"].append([chat_id, metadata.get("thread_id"), content, metadata["notify"]])
        details = {"thread_fallback": metadata.get("thread_id") == "99"}
        return types.SimpleNamespace(
            success=not error, error=error, message_id=len(record["sent"]), raw_response=details
        )

    async def send_document(self, chat_id: str, path: str, metadata: dict[str, Any]) -> Any:
        logging.getLogger("gateway.platforms.base").warning("[%s] send_document fallback for %s", "fake", path)
        return await self.send(chat_id, "an apology", metadata)


class Store:
    def append_message(self, session_id: str, role: str, content: str) -> None:
        with sqlite3.connect(f"{HOME}/state.db") as connection:
            sql = "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)"
            connection.execute(sql, (session_id, role, content, time.time()))
        connection.close()


def resolve(key: str, choice: str, reason: str | None = None, request_id: str | None = None) -> int:
    with lock:
        found = [entry for entry in queues.get(key, []) if request_id in (None, entry.data.get("request_id"))]
        if not found:
            return 0
        queues[key].remove(found[0])
    record["by_request_id"].append(request_id)
    found[0].result, found[0].reason = choice, reason
    found[0].event.set()
    return 1


def block(key: str, entry: Entry, timeout: float) -> None:
    time.sleep(0.1)  # posting the prompt takes a while
    adapter._approval_state[entry.data["command"]] = key
    entry.event.wait(timeout)
    with lock:
        if entry in queues.get(key, []):
            queues[key].remove(entry)
    record["ended"].append([entry.data["command"], entry.result, entry.reason])


def obey(command: dict[str, Any]) -> None:
    if "command" in command:
        entry = Entry({**command, **({"request_id": command["command"]} if FLAVOUR == "request_id" else {})})
        with lock:
            queues.setdefault(command["key"], []).append(entry)
        threading.Thread(target=block, args=(command["key"], entry, command.get("timeout", 60)), daemon=True).start()
    elif "press" in command:
        resolve(command["key"], command["press"])


def provide(name: str, **members: Any) -> None:
    for module in (name.partition(".")[0], name):
        sys.modules[module] = types.ModuleType(module)
    vars(sys.modules[name]).update(members)


logging.getLogger().addHandler(logging.NullHandler())
adapter = Adapter()
home_channel = types.SimpleNamespace(home_channel=types.SimpleNamespace(chat_id=1001, thread_id=None))
runner = types.SimpleNamespace(
    adapters={Platform.TELEGRAM: adapter},
    _session_db=Store(),
    config=types.SimpleNamespace(platforms={Platform.TELEGRAM: home_channel}),
)
provide("gateway.run", _gateway_runner_ref=lambda: runner)
provide("agent.redact", redact_sensitive_text=lambda text, force: re.sub(r"sk-\S+", "***", text))
provide("hermes_cli.config", load_config_readonly=lambda: {"approvals": {"timeout": 60}})
provide("tools.approval")
if FLAVOUR != "bare":
    provide("tools.approval", _gateway_queues=queues, _lock=lock, resolve_gateway_approval=resolve)


async def main() -> None:
    hook = runpy.run_path(f"{HOME}/hooks/hermes-mcp/handler.py")
    await hook["handle"]("gateway:startup", {})
    while line := await asyncio.to_thread(sys.stdin.readline):
        obey(json.loads(line))
        print(json.dumps({**record, "buttons": list(adapter._approval_state)}), flush=True)


asyncio.run(main())
