"""Watch one running probe: feed its signals to the judge, answer its pauses, and notice when it crashes or hangs."""

import collections
import contextlib
import json
import math
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lossbisect_runners.events import Event

from ..health.judge import Judge, Standard, Verdict, judge_saves
from ..health.signals import Signals, Step, merge_held, merge_step
from .folder import write

FIRST_PAUSE = 30  # later pauses come at twice the step, until the horizon
_CURVE_POINTS = 400
_LOG_WAIT = 10  # steps for which a failed baseline runs on, to show what its log says
_OUT_OF_MEMORY = re.compile(r"OutOfMemory|out of memory|MemoryError|can't allocate memory|ALLOC_FAILED", re.IGNORECASE)


@dataclass(frozen=True)
class Brief:
    """How far to run a probe and how to judge it. Steps are the baseline's."""

    standard: Standard
    steps: int
    patience: int  # how far to extend it while learning is not yet shown
    reference_batch: int | None = None
    failing_samples: int = 0  # a run that ends before this many has not met the failure
    replay: bool = False
    check_save: bool = False
    await_log: bool = False


class Watcher:
    """`check_setup` may end the probe after its first step: a change did not take effect, or it is a known run."""

    def __init__(self, folder: Path, brief: Brief, check_setup: Callable[[dict[str, Any]], Verdict | None]) -> None:
        self.folder, self.brief, self._check_setup = folder, brief, check_setup
        self.judge = Judge(brief.standard)
        self.verdict: Verdict | None = None
        self.setup: dict[str, Any] = {}
        self.horizon = brief.steps
        self.started = self.progressed = time.monotonic()
        self.startup = self.imports = self.slowest_step = 0.0
        self.steps_run = 0
        self.warm = self.training = self.saving = self.ended = self.meant_to_train = False
        self.cold_needed: str | None = None
        self.message = ""
        self.memory: int | None = None
        self.pids: list[int] = []
        self.explained: list[Event] = []
        self.saves: list[Event] = []
        self.logged: collections.deque[tuple[int, float, float | None]] = collections.deque(maxlen=4)
        self.first_losses: list[float] = []
        self.longest = 0
        self.recent: collections.deque[Step] = collections.deque(maxlen=50)
        self.curve: list[tuple[int, float, float | None]] = []
        self._signals = Signals(folder)
        self._stride, self._scale = 1, 1.0
        self._pending: Verdict | None = None  # reached, while the probe runs on to its log line or its save
        self._since_log: collections.deque[float] = collections.deque(maxlen=1000)

    @property
    def step_seconds(self) -> float | None:
        return statistics.median(step.seconds for step in self.recent) if self.recent else None

    def is_clear(self) -> bool:
        for events in self._signals.drain():
            self.progressed = time.monotonic()
            if events[0]["event"] == "step":
                self.steps_run = events[0]["step"]
            if self.verdict is None:
                getattr(self, f"_on_{events[0]['event']}")(events)
        for crash in self._signals.stranded() if self.verdict is None else []:
            self._on_crash([crash])
        return self.verdict is not None

    def end(self, verdict: Verdict) -> None:
        """The probe has stopped, or is about to be. A verdict that was reached before that stands."""
        if self.verdict is None:
            self.verdict = judge_saves(self.saves) if self.saving else None
            self.verdict = self.verdict or self._pending or self.judge.at_crash() or verdict

    def exited(self, code: int) -> None:
        if self.is_clear():
            return
        if code in (-9, 137):
            self.end(Verdict("unknown", "killed, perhaps for want of memory"))
        elif _OUT_OF_MEMORY.search(self.message):
            self.end(Verdict("unknown", "out of memory"))
        else:
            self.end(Verdict("unknown", f"exited with code {code}" if code or self.training else "never trained"))

    def _on_hello(self, events: list[Event]) -> None:
        if events[0].get("warm") and not self.warm:
            self.warm, self.imports = True, time.monotonic() - self.started
        self.pids.append(events[0]["pid"])

    def _on_trainer(self, events: list[Event]) -> None:
        self.meant_to_train = True

    def _on_training(self, events: list[Event]) -> None:
        self.training, self.startup = True, time.monotonic() - self.started

    def _on_cold_needed(self, events: list[Event]) -> None:
        self.cold_needed = events[0]["reason"]
        self.verdict = Verdict("unknown", f"needs a cold start: {self.cold_needed}")

    def _on_setup(self, events: list[Event]) -> None:
        if events[0]["rank"]:
            return
        self.setup = events[0]
        batch = self.setup["samples_per_step"]
        self._scale = (self.brief.reference_batch or batch) / batch
        self.horizon = self._own_steps(self.brief.steps)
        self.judge.peak_lr = self.setup["effective"].get("learning_rate") or 0.0
        self.judge.samples_per_step = batch / self.setup["world"]
        self.judge.resumed = "resumed_from" in self.setup
        self.verdict = self._check_setup(self.setup)

    def _own_steps(self, steps: int) -> int:
        """As many steps as the baseline's and as many samples: a failure may follow either."""
        return max(steps, math.ceil(steps * self._scale))

    def baseline_steps(self, step: int) -> int:
        return math.ceil(step / self._scale)

    def _on_step(self, events: list[Event]) -> None:
        step = merge_step(events)
        self.memory = self.memory or events[0].get("memory")
        self._since_log.append(step.loss)
        if self._pending:
            if not self.saving and step.step > (self._pending.step or 0) + _LOG_WAIT:
                self.verdict = self._pending
            return
        self.recent.append(step)
        self.slowest_step = max(self.slowest_step, step.seconds)
        self.longest = max(self.longest, step.length)
        self.first_losses += [step.loss] if len(self.first_losses) < 5 else []
        verdict = self.judge.add(step)
        if verdict or (step.step - 1) % self._stride == 0:
            self.curve.append((step.step, float(f"{step.loss:.6g}"), step.grad_norm and float(f"{step.grad_norm:.4g}")))
        if len(self.curve) > _CURVE_POINTS and not verdict:
            self.curve, self._stride = self.curve[::2], self._stride * 2
        every = self.setup.get("logging_steps")
        if verdict and verdict.kind == "nan" and self.brief.await_log and every and -step.step % every <= _LOG_WAIT:
            self._pending = verdict
        else:
            self.verdict = verdict

    def _on_logged(self, events: list[Event]) -> None:
        if events[0]["rank"] == 0 and self._since_log and not self.saving:
            self.logged.append((events[0]["step"], events[0]["loss"], sum(self._since_log) / len(self._since_log)))
            self._since_log.clear()
            self.verdict = self._pending

    def _on_held(self, events: list[Event]) -> None:
        self.judge.add_held(merge_held(events))
        self.memory = max((event["memory"] for event in events if event["memory"]), default=None)

    def _on_explain(self, events: list[Event]) -> None:
        found = [{**event, "rank": rank} for rank, event in enumerate(events)]
        self.explained += (
            [] if self._pending else [e for e in found if not e["rank"] or "forward" in e or "backward" in e]
        )

    def _on_save(self, events: list[Event]) -> None:
        if self.saving or "trainer" not in self.setup:
            self.saves = [save for save in self.saves[-50:] if save["path"] != events[0]["path"]] + events

    def _judge_pause(self, step: int, ended: bool) -> Verdict | None:
        if self.brief.replay:
            return Verdict("healthy", "passes the batch that failed")
        can_extend = not ended and step < self._own_steps(max(self.brief.steps, self.brief.patience))
        verdict = self.judge.at_pause(ended or step >= self.horizon, can_extend)
        if (
            verdict
            and verdict.health == "healthy"
            and step * self.setup["samples_per_step"] < self.brief.failing_samples
        ):
            return Verdict("unknown", "the run ends before the sample at which it failed")
        return verdict

    def _on_pause(self, events: list[Event]) -> None:
        step, self.ended = events[0]["step"], events[0]["ended"]
        if self._pending or not step:
            self.end(Verdict("unknown", "never trained"))
            return
        verdict = self._judge_pause(step, self.ended)
        if verdict is None:
            limit = self.horizon if step < self.horizon else self._own_steps(self.brief.patience)
            self._order(step, until=min(2 * step, limit))
        elif verdict.health == "healthy" and self.brief.check_save:
            self._pending, self.saving = verdict, True
            self._order(step, finish=True)
        else:
            self.verdict = verdict

    def _order(self, step: int, **order: Any) -> None:
        write(self.folder / "order.json", json.dumps({"at": step, **order}))

    def _on_exit(self, events: list[Event]) -> None:
        """Another rank may still be saving, so rank 0's exit is the one that counts."""
        if events[0].get("rank"):
            return
        if not self._pending and self.recent and "trainer" not in self.setup:  # a plain loop has run to its own end
            self.ended = True
            self._pending = self._judge_pause(self.recent[-1].step, ended=True)
            if events[0].get("failed") and self._pending and self._pending.health == "healthy":
                self._pending = None
            self.saving = self.brief.check_save and self._pending is not None and self._pending.health == "healthy"
        self.end(Verdict("unknown", "the script stopped in mid-training" if self.recent else "never trained"))

    def _on_crash(self, events: list[Event]) -> None:
        crash = events[0]
        self.message = self.message or f"{crash['error']}: {crash['message']}"
        if crash["fatal"]:
            self.message = f"{crash['error']}: {crash['message']}"
            self.end(
                Verdict(
                    "unknown", "out of memory" if _OUT_OF_MEMORY.search(self.message) else f"crashed: {crash['error']}"
                )
            )

    def last_output(self) -> float:
        """Seconds since the probe last wrote to its log."""
        with contextlib.suppress(OSError):
            return time.time() - (self.folder / "log.txt").stat().st_mtime
        return time.monotonic() - self.started
