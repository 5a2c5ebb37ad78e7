"""Read a probe's signal files as they grow, and merge the ranks."""

import collections
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lossbisect_runners.events import Event, Tail

_IN_STEP = ("step", "held", "pause", "explain")  # every rank sends these, in the same order


@dataclass(frozen=True)
class Step:
    step: int
    loss: float
    grad_norm: float | None = None
    lr: float | None = None
    skipped: bool = False
    scale: float | None = None  # the loss scale, where there is a scaler
    moved: float | None = None
    drift: float | None = None
    tokens: float | None = None
    length: int = 0
    position: int = 0  # one rank's samples so far, by the data loader's count
    seconds: float = 0.0
    bad_ranks: tuple[int, ...] = ()


def merge_step(ranks: list[Event]) -> Step:
    first = ranks[0]
    norms = [event["grad_norm"] for event in ranks if "grad_norm" in event]
    tokens = [event["tokens"] for event in ranks if "tokens" in event]
    return Step(
        step=first["step"],
        loss=sum(event["loss"] for event in ranks) / len(ranks),
        grad_norm=next((norm for norm in norms if not math.isfinite(norm)), max(norms, default=None)),
        lr=first.get("lr"),
        skipped=any(event.get("skipped") for event in ranks),
        scale=first.get("scale"),
        moved=max((event["moved"] for event in ranks if "moved" in event), default=None),
        drift=first.get("drift"),
        tokens=min(tokens, default=None),
        length=int(max(event.get("length", 0) for event in ranks)),
        position=int(first.get("position", 0)),
        seconds=first["seconds"],
        bad_ranks=tuple(rank for rank, event in enumerate(ranks) if not math.isfinite(event["loss"])),
    )


def merge_held(ranks: list[Event]) -> list[tuple[int, float, float]]:
    """(the step that trained on it, its loss then, its loss now) for each held batch."""
    return [
        (int(rows[0][0]), statistics.fmean(row[1] for row in rows), statistics.fmean(row[2] for row in rows))
        for rows in zip(*(event["rows"] for event in ranks), strict=False)
    ]


class Signals:
    """Memory stays small however long the probe runs: an event is dropped once every rank has sent it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tails: dict[str, Tail] = {}
        self._queues: list[collections.deque[Event]] = [collections.deque()]
        self.world = 1

    def _read(self, name: str) -> list[Event]:
        return self._tails.setdefault(name, Tail(self._folder / name)).read()

    def drain(self) -> Iterator[list[Event]]:
        """What is new, in order. An event that every rank sends comes as one list with an entry for each."""
        yield from ([event] for event in self._read("events.jsonl"))
        fresh = True
        while fresh:
            fresh = False
            for rank, queue in enumerate(self._queues):
                events = self._read(f"rank{rank}.jsonl")
                fresh |= bool(events)
                queue.extend(events)
            yield from self._merged()

    def _merged(self) -> Iterator[list[Event]]:
        while True:
            for rank, queue in enumerate(self._queues):
                while queue and queue[0]["event"] not in _IN_STEP:
                    event = queue.popleft()
                    if event["event"] == "training" and rank == 0:
                        self.world = event["world"]
                        self._queues += [collections.deque() for _ in range(self.world - len(self._queues))]
                    yield [{**event, "rank": rank}]
            if not all(self._queues):
                return
            yield [queue.popleft() for queue in self._queues]

    def stranded(self) -> list[Event]:
        """Crashes that wait behind a step which the crashed rank's peers will never finish."""
        return [event for queue in self._queues for event in queue if event["event"] == "crash"]
