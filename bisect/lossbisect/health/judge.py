"""The judge: signals in, a verdict out, as early as one is sure. docs/verdicts.md gives the reasons for each rule."""

import collections
import math
import statistics
from dataclasses import dataclass, field
from typing import Any, Literal

from lossbisect_runners.agent.lossbisect_agent.tensors import DEFECTS
from lossbisect_spaces.model import Kind

from .curve import Curve
from .signals import Step

Health = Literal["healthy", "unhealthy", "unknown"]

_FULL_RUN = 150  # steps at the full rate by which the loss must have fallen by the shares below
_LEAST_GAIN, _CLEAR_GAIN = 0.03, 0.06
_ROUNDING = 0.25  # updates round away when they change less than this share of the weights
_SCALER_PATIENCE = 40  # skips in a row; halving from 2**32 takes 33


@dataclass(frozen=True)
class Verdict:
    health: Health
    detail: str
    kind: Kind | None = None
    step: int | None = None  # the onset
    cause: str | None = None  # what the signals alone say, in the words of Evidence.causes
    learning_shown: bool = True
    ranks: tuple[int, ...] = ()


@dataclass(frozen=True)
class Standard:
    """What a probe must show."""

    baseline: bool = False
    must_learn: bool = False  # the failure was a stall, or the change could hide it by training less
    failure: Kind | None = None
    tokens_per_sample: float | None = None  # the baseline's supervised tokens, which a fix may not cut away


@dataclass
class Streak:
    length: int = 0
    since: int = 0

    def note(self, holds: bool, step: int) -> int:
        self.length = self.length + 1 if holds else 0
        self.since = step if self.length == 1 else self.since
        return self.length


@dataclass
class Judge:
    standard: Standard
    peak_lr: float = 0.0
    samples_per_step: float = 1.0  # on one rank
    resumed: bool = False
    curve: Curve = field(default_factory=lambda: Curve(window=10))
    skips: int = 0

    def __post_init__(self) -> None:
        self.last: Step | None = None
        self._held: list[tuple[int, float, float]] = []
        self._best_held = math.inf
        self._damaged = False
        self._effort = self._tokens = 0.0  # effort: steps, each weighted by its share of the peak rate
        self._moved: collections.deque[float] = collections.deque(maxlen=20)
        self._lost: collections.deque[int] = collections.deque(maxlen=20)  # recent steps, 0 where the update was made
        self._updated = False
        self._zero, self._skipping, self._no_gradient, self._still = Streak(), Streak(), Streak(), Streak()
        self._level_before_zero = math.inf

    def add(self, step: Step) -> Verdict | None:
        """A verdict only for a sure sign of failure."""
        self.last = step
        self._tokens += step.tokens or 0
        if not math.isfinite(step.loss):
            cause = "no_labels" if step.tokens == 0 else "growth" if self._was_growing() else None
            return Verdict("unhealthy", f"NaN at step {step.step}", "nan", step.step, cause, ranks=step.bad_ranks)
        if step.loss == 0 and not self._zero.length:
            self._level_before_zero = self.curve.level if self.curve.count else math.inf
        self.curve.signed |= abs(step.loss) < 1e-7 and self.curve.count < 3 and 0 < (step.grad_norm or 0) < math.inf
        self.curve.add(step.step, step.loss)
        self.peak_lr = max(self.peak_lr, step.lr or 0)
        self._effort += 0 if step.skipped else step.lr / self.peak_lr if step.lr is not None and self.peak_lr else 1
        if (onset := self.curve.exploded_at()) is not None:
            return Verdict("unhealthy", f"explodes at step {onset}, to {step.loss:.3g}", "diverged", onset)
        return self._zero_loss(step) or self._skipped_updates(step) or self._no_updates(step)

    def _was_growing(self) -> bool:
        return self.curve.count > 1 and (
            self.curve.rebound_for > 0 or self.curve.latest > 3 * abs(self.curve.start) + 1
        )

    def _zero_loss(self, step: Step) -> Verdict | None:
        # Zero with a gradient is a policy-gradient loss. Zero after a smooth fall is a task that has been learnt.
        dead = step.loss == 0 and not 0 < (step.grad_norm or 0) < math.inf
        sudden = self._level_before_zero > 0.1 * abs(self.curve.start)
        if self._zero.note(dead, step.step) < (50 if self.curve.signed else 10) or not sudden:
            return None
        cause = "no_labels" if step.tokens == 0 else "no_gradient"
        return Verdict(
            "unhealthy", f"loss is exactly 0 from step {self._zero.since}", "zero_loss", self._zero.since, cause
        )

    def _skipped_updates(self, step: Step) -> Verdict | None:
        lost = step.skipped or not math.isfinite(step.grad_norm or 0)
        streak = self._skipping.note(lost, step.step)
        self._updated |= not lost
        if step.scale is None or self._updated:  # a scaler finds its scale by skipping the first updates
            self.skips += lost
            self._lost.append(step.step if lost else 0)
        recent = [number for number in self._lost if number]
        if step.scale is not None:
            stuck = streak >= _SCALER_PATIENCE or (streak >= 3 and step.scale <= 4) or len(recent) >= 15
        else:
            # Without a scaler nothing is meant to overflow: the fault is still there, and only skipped.
            hidden = step.skipped and not self.standard.baseline and self.standard.failure in ("nan", "stalled")
            stuck = hidden or len(recent) >= 5
        return self._skips_verdict(recent) if stuck else None

    def _skips_verdict(self, recent: list[int]) -> Verdict:
        onset = min([*recent, *([self._skipping.since] if self._skipping.length else [])])
        return Verdict(
            "unhealthy", f"updates are skipped from step {onset}: non-finite gradients", "stalled", onset, "skips"
        )

    def _no_updates(self, step: Step) -> Verdict | None:
        unfinished = step.loss > 0.01 * abs(self.curve.start) and not self.curve.signed
        if self._no_gradient.note(step.grad_norm == 0 and unfinished, step.step) >= 10:
            onset = self._no_gradient.since
            return Verdict("unhealthy", f"the gradient is 0 from step {onset}", "stalled", onset, "no_gradient")
        if step.moved is not None and not step.skipped and (step.lr or 0) >= 0.3 * self.peak_lr:
            self._moved.append(step.moved)
            if self._still.note(step.drift == 0 and unfinished, step.step) >= 20:
                return Verdict("unhealthy", "the weights never change", "stalled", self._still.since, "no_update")
        return None

    def add_held(self, rows: list[tuple[int, float, float]]) -> None:
        if self._held and len(self._held) == len(rows):
            self._best_held = min(self._best_held, sum(now for _, _, now in self._held))
        first_look, self._held = not self._held, rows
        self._damaged |= first_look and bool(rows) and self._held_gain(first_step=True) < -0.2

    def _held_gain(self, first_step: bool) -> float:
        rows = [row for row in self._held if row[0] == 1 or not first_step]
        then = sum(row[1] for row in rows)
        return (then - sum(row[2] for row in rows)) / max(abs(then), 1e-12)

    def at_pause(self, at_horizon: bool, can_extend: bool) -> Verdict | None:
        """None asks for more steps. `can_extend` is false when there will be no more."""
        assert self.last is not None
        if not can_extend and not math.isfinite(self.last.drift or 0):
            return Verdict("unhealthy", f"the weights are NaN after step {self.last.step}", "nan", self.last.step)
        if self._skipping.length >= 10 and not can_extend:
            return self._skips_verdict([])
        if not self._updated and not can_extend:
            return Verdict("unknown", "the run ended before its first update")
        verdict = self._divergence(at_horizon)
        if verdict or not at_horizon or (can_extend and (self.curve.rebound_for or self._skipping.length)):
            return verdict
        wanted, kept = self.standard.tokens_per_sample, self.tokens_per_sample()
        if wanted and kept is not None and kept < 0.7 * wanted:
            return Verdict("unhealthy", f"rejected: it cuts {1 - kept / wanted:.0%} of the supervised tokens away")
        return self._learning(can_extend)

    def at_crash(self) -> Verdict | None:
        """DeepSpeed raises when its loss scale can fall no further."""
        return self._skips_verdict([]) if self._skipping.length >= 5 else None

    def tokens_per_sample(self) -> float | None:
        if self.last is None or self.last.tokens is None:
            return None
        return self._tokens / self.last.step / self.samples_per_step

    def _divergence(self, at_horizon: bool) -> Verdict | None:
        curve = self.curve
        if curve.signed:
            return None
        onset = curve.rebounded_at(lasting=5 if at_horizon else 15)
        # If the held batches do as well as ever, the data has become harder and the model is no worse.
        best = min(self._best_held, sum(then for _, then, _ in self._held))
        if onset is not None and not (self._held and sum(now for _, _, now in self._held) <= 1.05 * best):
            return Verdict(
                "unhealthy", f"rises from {curve.best:.3g} to {curve.level:.3g} after step {onset}", "diverged", onset
            )
        if not self._held:
            worse = at_horizon and curve.jumped() and curve.gain()[1] < 0 and curve.level > 1.2 * curve.start
        else:
            gain = self._held_gain(first_step=True)
            # A spike in the first steps is common, and healthy if the run then does clearly better than at its start.
            recovery = 0.4 if self.standard.failure == "diverged" else 0.08
            unrecovered = (
                self._damaged and at_horizon and gain < recovery and curve.level > (1 - recovery) * curve.start
            )
            worse = unrecovered or (gain < -0.1 and curve.level > 1.05 * curve.start and (self._damaged or at_horizon))
        if worse:
            detail = f"rises from its start of {curve.start:.3g} and is at {curve.level:.3g}"
            return Verdict(
                "unhealthy", detail, "diverged", 2 if self._damaged or curve.jumped() else max(2, curve.count // 2)
            )
        return None

    def _learning(self, can_extend: bool) -> Verdict | None:
        assert self.last is not None
        curve, standard = self.curve, self.standard
        low, high = curve.gain()
        rounding = bool(self._moved) and statistics.median(self._moved) < _ROUNDING
        needed = (_CLEAR_GAIN if rounding or standard.must_learn else _LEAST_GAIN) * min(1, self._effort / _FULL_RUN)
        gain = max(low, self._held_gain(self._damaged) if self._held else low)
        gain = gain if self.last.drift != 0 else 0  # a curve may fall because the data gets easier
        figures = f"{curve.start:.3g} -> {curve.level:.3g}"
        if gain > needed and self._effort:
            return Verdict("healthy", f"learns: {figures}")
        not_shown = Verdict("healthy", f"failure gone, learning not yet shown: {figures}", learning_shown=False)
        pace = self._effort / self.last.step  # the mean rate so far, as a share of the peak
        warming_up = pace < 0.4 and (self.last.lr or 0) > pace * self.peak_lr
        if can_extend and not standard.baseline and (warming_up or not self._held or not standard.must_learn):
            return None
        drift = self.last.drift or 0
        if curve.signed and (self.last.drift is None or drift > (1e-3 if standard.must_learn else 0)):
            return not_shown
        # Without held batches noise can hide learning, so it takes weights that hardly moved, or a long flat curve.
        flat = bool(self._held) or drift < 1e-3 or (high < _CLEAR_GAIN and curve.count >= 100)
        excused = warming_up or self.resumed or curve.count < 10
        slow_but_sound = not standard.baseline and (self.peak_lr <= 2e-6 or (gain > 0 and not rounding))
        if not standard.must_learn and not curve.signed and (not flat or excused or slow_but_sound):
            return not_shown
        if warming_up and gain > 0 and standard.failure != "stalled":
            return not_shown
        cause = "rounding" if rounding else "slow" if drift < 0.05 else None
        return Verdict("unhealthy", f"finite, but does not learn: {figures}", "stalled", 1, cause)

    def moved(self) -> float | None:
        return statistics.median(self._moved) if self._moved else None


def judge_saves(saves: list[dict[str, Any]]) -> Verdict | None:
    """A verdict only if what the script saved is broken."""
    for save in saves:
        for defect, found in save["defects"].items():
            detail = f"{found['count']} of {save['tensors']} saved tensors are {DEFECTS[defect]}"
            return Verdict("unhealthy", detail, "bad_checkpoint", cause=defect)
    stale = sum(save["stale"]["count"] for save in saves)
    if stale and not any(save["fresh"] for save in saves):
        return Verdict(
            "unhealthy", f"{stale} saved tensors are as they were before training", "bad_checkpoint", cause="stale"
        )
    return None
