"""One probe, from a request to its record."""

import dataclasses
import errno
import os
import time
from pathlib import Path
from typing import Any

from lossbisect_runners.agent.lossbisect_agent.overlay import in_layer
from lossbisect_runners.base import Job, Runner
from lossbisect_spaces.knobs import KNOBS, dampens

from ..explain.cause import Findings
from ..health.judge import Standard, Verdict
from ..search.probes import Outcome, Request
from ..wording.edit import encode
from .binding import Binding, effective, ineffective
from .folder import State
from .hangs import HangDetector
from .result import Record
from .target import Target
from .watching import FIRST_PAUSE, Brief, Watcher


class RunningProbe:
    def __init__(
        self, number: int, folder: Path, request: Request, binding: Binding, state: State, earlier: list[Record]
    ) -> None:
        self.number, self.folder, self.request, self.binding = number, folder, request, binding
        self._state, self._earlier = state, earlier
        self._baseline = next((r for r in earlier if r.role == "baseline" and r.verdict == "unhealthy"), None)
        self._missed: dict[str, Any] = {}
        self.lost = False
        self.watcher = Watcher(folder, self._brief(), self._check_setup)

    def _brief(self) -> Brief:
        request, baseline, setup = self.request, self._baseline, self._state.setup
        if not request.changes or baseline is None:
            first = request.role == "baseline" and baseline is None
            standard = Standard(baseline=True)
            return Brief(
                standard, request.steps, request.steps, replay=request.replay, check_save=request.final, await_log=first
            )
        must_learn = baseline.kind == "stalled" and baseline.cause != "skips"
        standard = Standard(
            must_learn=must_learn or dampens(request.changes, setup["effective"]),
            failure=baseline.kind,
            # Only a setting of the script can cut data away, and a few batches say little about the rest.
            tokens_per_sample=baseline.tokens_per_sample
            if request.changes.keys() - KNOBS.keys() or "max_length" in request.changes
            else None,
        )
        return Brief(
            standard,
            request.steps,
            max(request.steps, self._state.options.confirm_steps),
            setup["samples_per_step"],
            failing_samples=0 if request.replay else (baseline.onset or 0) * setup["samples_per_step"],
            replay=request.replay,
            check_save=request.final,
        )

    def start(self, runner: Runner, target: Target, gpus: list[str], warm: bool, local: bool) -> None:
        request, baseline, edit = self.request, self._baseline, self.binding.edit
        self.folder.mkdir(parents=True, exist_ok=True)
        for path, text in edit.files().items():
            for name in {path, os.path.realpath(path)}:
                copy = Path(in_layer(str(self.folder / "edited"), name))
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(encode(text))
        layers = [str(self.folder / "files"), *([str(self.folder / "edited")] if edit.splices else []), *target.layers]
        spec = {
            "steps": min(request.steps, FIRST_PAUSE),
            "overrides": self.binding.overrides,
            "files": {"layers": layers, "hidden": target.hidden},
        }
        if baseline and request.replay:
            spec |= {"replay": baseline.positions, "steps": 10**9}
        if baseline and request.role == "explain":
            onset = baseline.steps if baseline.cause == "skips" else baseline.onset or 1
            spec["explain"] = (
                [1, 10**9] if request.replay else [max(1, onset - (4 if baseline.cause == "skips" else 1)), onset]
            )
        launch = dataclasses.replace(
            target.launch, argv=edit.argv(target.launch.argv), env=target.launch.env | edit.env
        )
        self.job, self._runner = Job(self.folder, launch, spec, gpus, warm), runner
        self._hangs = HangDetector(self.watcher, baseline, self._state.options.hang_timeout, local)
        runner.submit(self.job)

    def _check_setup(self, setup: dict[str, Any]) -> Verdict | None:
        request = self.request
        if not request.changes:
            return None
        self._missed = ineffective(request.changes, setup, self._state.setup)
        if self._missed:
            return Verdict(
                "unknown", "did not take effect: " + ", ".join(f"{k} is {v}" for k, v in self._missed.items())
            )
        readable = KNOBS.keys() - {"max_length", "freeze", "unfreeze"}
        for twin in (
            self._earlier if not request.repeat and not request.final and request.changes.keys() <= readable else []
        ):
            comparable = (
                twin.changes != request.changes and twin.changes.keys() <= readable and twin.replay == request.replay
            )
            if comparable and twin.verdict == "unhealthy" and twin.effective == effective(setup):
                return Verdict(
                    "unhealthy",
                    f"the same effective settings as probe {twin.number}",
                    twin.kind,
                    twin.onset,
                    twin.cause,
                )
        return None

    def is_clear(self) -> bool:
        ended = self._runner.poll(self.job)  # before the signals, so that none written before the end is missed
        if self.watcher.is_clear():
            return True
        if ended is not None and ended.code is None:
            self.lost = True
            self.watcher.verdict = Verdict("unknown", "its job was pre-empted or lost")
        elif ended is not None:
            self.watcher.exited(ended.code or 0)
        elif seconds := self._hangs.hung_for():
            self.watcher.end(Verdict("unknown", f"timed out: no progress for {seconds:.0f} s"))
        return self.watcher.verdict is not None

    def stop(self) -> None:
        self._runner.cancel(self.job)

    def record(self) -> Record:
        watcher, request, verdict = self.watcher, self.request, self.watcher.verdict
        assert verdict is not None
        watcher.is_clear()  # count the steps that ran before it was stopped
        if verdict.health == "unknown" and os.strerror(errno.ENOSPC) in watcher.message:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        recent = list(watcher.recent)
        return Record(
            number=self.number,
            key=request.key,
            role=request.role,
            changes=request.changes,
            replay=request.replay,
            final=request.final,
            verdict=verdict.health,
            detail=verdict.detail,
            kind=verdict.kind,
            onset=verdict.step,
            cause=verdict.cause,
            ranks=list(verdict.ranks),
            learning_shown=verdict.learning_shown,
            steps=recent[-1].step if recent else 0,
            steps_run=watcher.steps_run,
            ended=watcher.ended,
            seconds=round(time.monotonic() - watcher.started, 2),
            startup_seconds=round(watcher.startup, 2),
            import_seconds=round(watcher.imports, 2),
            step_seconds=watcher.step_seconds,
            slowest_step=watcher.slowest_step,
            peak_memory=watcher.memory,
            warm=watcher.warm,
            curve=watcher.curve,
            effective=effective(watcher.setup) if watcher.setup else {},
            ineffective=list(self._missed),
            message=watcher.message,
            explained=watcher.explained,
            saves=watcher.saves if watcher.saving else [],
            logged=list(watcher.logged),
            positions=[recent[-3].position, recent[-1].position] if len(recent) > 2 else [],
            moved=watcher.judge.moved(),
            skips=watcher.judge.skips,
            tokens_per_sample=watcher.judge.tokens_per_sample(),
        )

    def outcome(self, record: Record) -> Outcome:
        watcher = self.watcher
        explains = record.role == "explain" and record.verdict == "unhealthy"
        onset = record.onset and watcher.baseline_steps(record.onset)
        return Outcome(
            verdict=record.verdict,
            kind=record.kind,
            onset=self._baseline.onset if record.replay and self._baseline and onset else onset,
            steps=record.steps,
            cause=record.cause,
            ineffective=record.ineffective,
            losses=watcher.first_losses,
            longest=watcher.longest,
            seeded=watcher.setup.get("seeded", True),
            arithmetic=explains and Findings(self._baseline or record, record, self._state.setup).is_arithmetic,
            replayable=any(record.positions) and "resumed_from" not in watcher.setup,
        )
