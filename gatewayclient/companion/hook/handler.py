"""The hermes-mcp companion: what can only be done inside the Hermes gateway.

Written by `hermes-mcp companion install`; edits are overwritten. It listens on
an owner-only Unix socket, on threads of its own. Each connection carries one
JSON request line, and gets one JSON line back, or for "watch" one per change.
Hermes's internals are looked up at each use, so a missing one fails one feature.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import inspect
import json
import logging
import os
import secrets
import select
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

PROTOCOL = 1
MAX_REQUEST_BYTES = 1 << 20
MAX_CONNECTIONS = 64
MAX_CLOSED = 256
MAX_KEYS = 4096
KEY_SECONDS = 24 * 3600
SEND_SECONDS = 45
# How often the approval queue is compared with the last look, with and without a watcher.
WATCHED_SECONDS, UNWATCHED_SECONDS = 0.04, 1.0
# Hermes waits this long for a chat's prompt to be posted.
PROMPT_SECONDS = 15
# No platform that takes Markdown splits a text shorter than this.
UNSPLIT_CHARACTERS = 1000
MAX_SOCKET_PATH = 100

Json = dict[str, Any]
log = logging.getLogger("hermes_mcp.companion")


def find(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(module), name, None)
    except Exception:
        return None


def runner() -> Any:
    reference = find("gateway.run", "_gateway_runner_ref")
    return reference() if reference else None


def adapters() -> dict[str, dict[str, Any]]:
    """Return the live adapters by profile ("" for the gateway's own) and platform."""
    gateway = runner()
    tables = {"": getattr(gateway, "adapters", {}), **getattr(gateway, "_profile_adapters", {})}
    return {
        profile: {str(getattr(platform, "value", platform)): adapter for platform, adapter in list(table.items())}
        for profile, table in tables.items()
    }


def session_store() -> Any:
    store = getattr(runner(), "_session_db", None)
    return getattr(store, "_db", store)


def redact(text: Any) -> str:
    redactor = find("agent.redact", "redact_sensitive_text")
    return str(redactor(str(text), force=True) if redactor else text)


def approval_timeout() -> float | None:
    with contextlib.suppress(Exception):
        return float(find("hermes_cli.config", "load_config_readonly")()["approvals"]["timeout"])
    return None


def disarm_buttons(session_key: str) -> None:
    """Retire a chat's buttons: each would answer whatever is oldest, not its own command."""
    for table in adapters().values():
        for adapter in table.values():
            for name in ("_approval_state", "_exec_approval_state"):
                buttons = getattr(adapter, name, {})
                for button, state in list(buttons.items()):
                    if session_key == (state.get("session_key") if isinstance(state, dict) else state):
                        buttons.pop(button, None)


def awaited(entry: Any) -> bool:
    """Report whether the agent is blocked on entry: its prompt is posted, and it has not given up."""
    return bool(getattr(getattr(entry.event, "_cond", None), "_waiters", True))


@contextlib.contextmanager
def undelivered_files() -> Iterator[list[Any]]:
    """Collect the files for which an adapter posts an apology. It calls that success, and only logs it."""
    paths: list[Any] = []

    def note(record: logging.LogRecord) -> bool:
        if "fallback" in str(record.msg):
            paths.extend(record.args or ())
        return True

    adapter_log = logging.getLogger("gateway.platforms.base")
    adapter_log.addFilter(note)
    try:
        yield paths
    finally:
        adapter_log.removeFilter(note)


class Approvals:
    """Gives Hermes's queued approvals ids, and remembers how they ended."""

    def __init__(self) -> None:
        self.boot = secrets.token_hex(8)
        self.changed = threading.Condition()
        self.version = 0
        self.issued = 0
        self.watchers = 0
        self.open: dict[str, tuple[Any, Json]] = {}
        self.closed: dict[str, Json] = {}
        self.queues = find("tools.approval", "_gateway_queues")
        self.lock = find("tools.approval", "_lock")
        self.available = isinstance(self.queues, dict) and self.lock is not None

    def scan(self) -> None:
        if not self.available or not (self.queues or self.open):
            return
        with self.changed:
            with self.lock:
                queued = {id(entry): (key, entry) for key, queue in self.queues.items() for entry in queue}
            waiting = {key for key, _ in queued.values()}
            gone = [name for name, (entry, _) in self.open.items() if queued.pop(id(entry), None) is None]
            for name in gone:
                entry, described = self.open.pop(name)
                entry.event.wait(0.02)  # Hermes dequeues first and records the answer after
                self.closed[name] = {"session_key": described["session_key"], "outcome": entry.result or "timeout"}
                if described["session_key"] not in waiting:
                    disarm_buttons(described["session_key"])
            while len(self.closed) > MAX_CLOSED:
                del self.closed[next(iter(self.closed))]
            for key, entry in queued.values():
                self.issued += 1
                name = f"{self.boot}-{self.issued}"
                self.open[name] = (entry, self.describe(name, key, entry.data))
            if gone or queued:
                self.version += 1
                self.changed.notify_all()

    @staticmethod
    def describe(name: str, session_key: str, data: Json) -> Json:
        now, timeout, command = time.time(), approval_timeout(), str(data.get("command", ""))
        shown = redact(command)
        return {
            "id": name,
            "session_key": session_key,
            "command": shown,
            "hides_code": any(command.count(mark) != shown.count(mark) for mark in ("$(", *"`;|<>\n", "&&")),
            "description": redact(data.get("description", "")),
            "allow_permanent": data.get("allow_permanent") is not False and not data.get("smart_denied"),
            "created_at": now,
            "expires_at": None if timeout is None else now + timeout,
        }

    def snapshot(self) -> Json:
        with self.changed:
            opened = [described for _, described in self.open.values()]
            return {"boot": self.boot, "version": self.version, "open": opened, "closed": dict(self.closed)}

    def keep_scanning(self) -> None:
        failing = False
        while True:
            try:
                self.scan()
                failing = False
            except Exception:
                if not failing:
                    log.exception("hermes-mcp cannot read the approval queue")
                failing = True
            with self.changed:
                self.changed.wait(WATCHED_SECONDS if self.watchers else UNWATCHED_SECONDS)

    def answer(self, name: str, choice: str, reason: str | None) -> bool:
        """Resolve exactly this approval, and report whether this call did."""
        if choice not in ("once", "always", "deny"):  # Hermes takes any other word for consent
            raise ValueError(f"invalid choice {choice!r}")
        with self.changed:
            if name not in self.open:
                return False
            entry, described = self.open[name]
        if choice == "always" and not described["allow_permanent"]:
            raise ValueError("this command cannot be allowed permanently")
        key, deadline = described["session_key"], time.monotonic() + PROMPT_SECONDS
        # Answering before the prompt is posted would leave its button live.
        while not awaited(entry) and entry in self.queues.get(key, ()) and time.monotonic() < deadline:
            time.sleep(0.002)
        if entry not in self.queues.get(key, ()):
            return False
        disarm_buttons(key)  # now, since after the answer the next command's button may be among them

        resolve = find("tools.approval", "resolve_gateway_approval")
        if entry.data.get("request_id") and resolve and "request_id" in inspect.signature(resolve).parameters:
            return bool(resolve(key, choice, reason=reason, request_id=entry.data["request_id"]))
        with self.lock:
            queue = self.queues.get(key, [])
            if entry not in queue or entry.event.is_set():
                return False
            queue.remove(entry)
            if not queue:
                del self.queues[key]
            entry.result = choice
            if reason and hasattr(entry, "reason"):
                entry.reason = reason
        entry.event.set()
        return True


class Sender:
    """Sends through the live adapters, once for each idempotency key."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.lock = threading.Lock()
        self.keys: dict[str, tuple[float, str, Future[Json]]] = {}

    def send(self, request: Json) -> Json:
        key, outcome = request.get("key"), Future[Json]()
        with self.lock:
            while self.keys and (len(self.keys) > MAX_KEYS or next(iter(self.keys.values()))[0] < time.time()):
                del self.keys[next(iter(self.keys))]
            fresh = (time.time() + KEY_SECONDS, request.get("digest", ""), outcome)
            _, digest, first = self.keys.setdefault(key, fresh) if key else fresh
        if first is not outcome:
            return {**first.result(), "replayed": True} if digest == fresh[1] else {"status": "key_conflict"}
        try:
            result = self.deliver(request)
        except Exception as error:
            result = {"status": "unknown", "error": redact(repr(error))}
        if key and result["status"] in ("unavailable", "failed"):  # nothing went out, so a retry may
            with self.lock:
                self.keys.pop(key, None)
        outcome.set_result(result)
        return result

    def deliver(self, request: Json) -> Json:
        adapter = adapters().get(request.get("profile", ""), {}).get(request["platform"])
        if adapter is None or not getattr(adapter, "is_connected", True) or not self.loop.is_running():
            return {"status": "unavailable"}
        chat_id, text = request["chat_id"], request["text"]
        # Without these Telegram is silent, and ntfy posts to its default topic.
        metadata: Json = {"notify": True, "publish_topic": chat_id}
        if request.get("thread_id"):
            metadata["thread_id"] = request["thread_id"]
        parts = [(adapter.send, text)] if text else []
        for file in request.get("files", []):
            parts.append((adapter.send_image_file if file["image"] else adapter.send_document, file["path"]))

        receipt: Json = {"status": "sent"}
        deadline = time.monotonic() + SEND_SECONDS
        for method, content in parts:
            with undelivered_files() as undelivered:
                sending = method(chat_id, content, metadata=dict(metadata))
                result = asyncio.run_coroutine_threadsafe(sending, self.loop).result(deadline - time.monotonic())
            if not result.success or content in undelivered:
                error = redact(
                    result.error or f"the platform did not take {Path(content).name}, and the chat was told so"
                )
                in_part = result.success or "message_id" in receipt or len(text) > UNSPLIT_CHARACTERS
                doubtful = in_part or "timed out" in error.lower() or "timeout" in error.lower()
                return {"status": "unknown" if doubtful else "failed", "error": error}
            receipt.setdefault("message_id", str(result.message_id or ""))
            details = getattr(result, "raw_response", None)
            if isinstance(details, dict) and details.get("thread_fallback"):
                receipt["left_thread"] = True
        return {**receipt, "mirrored": "left_thread" not in receipt and self.mirror(request)}

    @staticmethod
    def mirror(request: Json) -> bool:
        if not request.get("mirror_session"):
            return False
        try:
            session_store().append_message(request["mirror_session"], "assistant", request["mirror_text"])
        except Exception:
            log.exception("hermes-mcp cannot add a sent message to the transcript")
            return False
        return True


class Companion:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.approvals = Approvals()
        self.sender = Sender(loop)
        self.slots = threading.BoundedSemaphore(MAX_CONNECTIONS)

    def hello(self) -> Json:
        homes = {}
        for platform, config in getattr(getattr(runner(), "config", None), "platforms", {}).items():
            if home := getattr(config, "home_channel", None):
                homes[platform.value] = {"chat_id": str(home.chat_id), "thread_id": getattr(home, "thread_id", None)}
        return {
            "protocol": PROTOCOL,
            "platforms": {profile: sorted(table) for profile, table in adapters().items()},
            "home_channels": homes,
            "found": {
                "approvals": self.approvals.available,
                "adapters": hasattr(runner(), "adapters"),
                "transcript": hasattr(session_store(), "append_message"),
                "redaction": find("agent.redact", "redact_sensitive_text") is not None,
            },
        }

    def respond(self, request: Json) -> Json:
        operation, answered = request["op"], False
        if operation == "hello":
            return self.hello()
        if request.get("protocol") != PROTOCOL:
            raise ValueError(f"the running companion speaks protocol {PROTOCOL}")
        if operation == "send":
            return self.sender.send(request)
        if operation not in ("list", "watch", "answer"):
            raise ValueError(f"unknown operation {operation!r}")
        if not self.approvals.available:
            raise ValueError("this Hermes has no approval queue that the companion knows")
        if operation == "answer":
            answered = self.approvals.answer(request["id"], request["choice"], request.get("reason"))
        self.approvals.scan()
        return {**self.approvals.snapshot(), "answered": answered}

    def watch(self, connection: socket.socket, version: int) -> None:
        approvals, hangup = self.approvals, select.poll()
        hangup.register(connection, select.POLLIN)
        with approvals.changed:
            approvals.watchers += 1
            approvals.changed.notify_all()
        try:
            while not hangup.poll(0):
                with approvals.changed:
                    if approvals.version == version:
                        approvals.changed.wait(2)
                if approvals.version != version:
                    snapshot = approvals.snapshot()
                    version = snapshot["version"]
                    connection.sendall(json.dumps(snapshot).encode() + b"\n")
        finally:
            with approvals.changed:
                approvals.watchers -= 1

    def serve(self, connection: socket.socket) -> None:
        try:
            with contextlib.suppress(OSError), connection, connection.makefile("rb") as lines:
                connection.settimeout(5)
                try:
                    request = json.loads(lines.readline(MAX_REQUEST_BYTES))
                    reply = self.respond(request)
                except Exception as error:
                    request, reply = {}, {"refused": f"{type(error).__name__}: {error}"}
                connection.sendall(json.dumps(reply).encode() + b"\n")
                if request.get("op") == "watch":
                    self.watch(connection, reply["version"])
        finally:
            self.slots.release()

    def accept(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:  # out of descriptors, for now
                time.sleep(1)
                continue
            if self.slots.acquire(blocking=False):
                threading.Thread(target=self.serve, args=(connection,), name="hermes-mcp", daemon=True).start()
                continue
            with contextlib.suppress(OSError), connection:
                connection.sendall(b'{"refused": "too many connections"}\n')


def listen(home: Path) -> socket.socket:
    folder = home / "hermes-mcp"
    folder.mkdir(mode=0o700, exist_ok=True)
    folder.chmod(0o700)
    path = folder / "companion.sock"
    path.unlink(missing_ok=True)  # it outlives each gateway
    if len(os.fsencode(path)) > MAX_SOCKET_PATH:
        link, path = path, Path(tempfile.mkdtemp(prefix="hermes-mcp-", dir="/tmp")) / path.name
        link.symlink_to(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    path.chmod(0o600)
    listener.listen(MAX_CONNECTIONS)
    return listener


async def handle(event_type: str, context: Json) -> None:
    try:
        companion = Companion(asyncio.get_running_loop())
        listener = listen(Path(__file__).absolute().parents[2])
        threading.Thread(target=companion.accept, args=(listener,), name="hermes-mcp", daemon=True).start()
        threading.Thread(target=companion.approvals.keep_scanning, name="hermes-mcp", daemon=True).start()
        if missing := [name for name, found in companion.hello()["found"].items() if not found]:
            log.warning("hermes-mcp cannot find these parts of Hermes: %s", ", ".join(missing))
    except Exception:
        log.exception("the hermes-mcp companion did not start")
