"""The agent's end of the file protocol: probe.json and order.json in, JSON lines out."""

from __future__ import annotations

import json
import os
import time
from typing import Any, NoReturn

PROTOCOL = 1
_open = os.open  # the agent's own files never go through the overlay


class Probe:
    """What this process was asked to do, and where it reports."""

    def __init__(self, path: str) -> None:
        self.folder = os.path.dirname(path)
        with open(path, encoding="utf-8") as file:
            self.spec: dict[str, Any] = json.load(file)
        if self.spec["protocol"] != PROTOCOL:
            raise RuntimeError(f"{path} speaks protocol {self.spec['protocol']}, and this agent {PROTOCOL}")
        self.changes: dict[str, Any] = self.spec["overrides"].get("changes", {})
        self.pid = os.getpid()
        self.is_trainer = False  # it has built training arguments or an optimizer
        self.finishing = False  # training was ended on purpose, and the script is on its way to its save
        self.facts: dict[str, Any] = {}
        self._stream = "events.jsonl"
        self._descriptors: dict[str, int] = {}

    def mark_trainer(self) -> None:
        if not self.is_trainer:
            self.is_trainer = True
            self.emit("trainer")

    def become_rank(self, rank: int) -> None:
        self._stream = f"rank{rank}.jsonl"

    def emit(self, event: str, **fields: Any) -> None:
        if self._stream not in self._descriptors:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            self._descriptors[self._stream] = _open(os.path.join(self.folder, self._stream), flags, 0o644)
        # One write per line, so that processes which share a file do not interleave.
        os.write(self._descriptors[self._stream], (json.dumps({"event": event, **fields}, default=str) + "\n").encode())

    def await_order(self, step: int) -> dict[str, Any]:
        """Wait until the driver answers the pause at `step`. If it has seen enough, it kills us instead."""
        while True:
            try:
                with open(os.path.join(self.folder, "order.json"), encoding="utf-8") as file:
                    order: dict[str, Any] = json.load(file)
                if order["at"] == step:
                    return order
            except (OSError, ValueError):
                pass
            time.sleep(0.01)


_current: Probe | None = None


def activate(path: str) -> Probe:
    global _current
    _current = Probe(path)
    return _current


def active() -> bool:
    """False in the warm server, whose patches lie dormant until a forked child takes on a probe."""
    return _current is not None


def current() -> Probe:
    assert _current is not None
    return _current


def halt() -> NoReturn:
    """Sleep until killed. Exiting would let whatever started the trainer go on to a merge or an upload."""
    while True:
        time.sleep(3600)
