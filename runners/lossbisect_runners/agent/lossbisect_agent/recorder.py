"""Gather the raw signals of each optimizer step, and pause at the horizon for the driver's order."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from collections.abc import Mapping
from typing import Any, Callable

from . import batches, probe, readback, tensors
from .explain import Explainer
from .held import Held, sharding_kept
from .weights import Weights

_EARLY_LOOK = 4  # the step at which the held batches show damage that a later recovery would hide

after_first_step: list[Callable[[], None]] = []
_recorder: Recorder | None = None


class Recorder:
    """Values stay on their device until the step ends, so a step costs one synchronisation per device."""

    def __init__(self, model: Any, trainer: Any = None) -> None:
        import torch

        current = probe.current()
        if current.spec.get("guard_only"):
            sys.exit("lossbisect: this line of the script trains, but it cannot be replayed; put the code in a file")
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self.rank = torch.distributed.get_rank() if distributed else 0
        self.world = torch.distributed.get_world_size() if distributed else 1
        self.model, self.trainer = model, trainer
        self.optimizer: Any = None
        self.engine: Any = None
        self.step = 0
        self.held = Held()
        self.weights = Weights(model)
        self.observed = readback.Observed(model)
        self.explainer = Explainer(model, current.spec["explain"], self.world) if "explain" in current.spec else None
        self.values: dict[str, Any] = {}
        self.unused_loss: Any = None  # non-finite, and seen by the loop, which has not called backward on it
        self._rows: list[int] = []
        self._until = int(current.spec["steps"])
        self._looked_at = 0
        self._clock = time.perf_counter()
        current.is_trainer, current.pid = True, os.getpid()
        current.become_rank(self.rank)
        current.emit("training", world=self.world, pid=os.getpid())
        if self.explainer:
            self.explainer.before_step(1)

    def note_batch(self, inputs: Any) -> None:
        first = next(tensors.walk(inputs), None)
        self.values["rows"] = first.shape[0] if first is not None and first.dim() else 1
        if not isinstance(inputs, Mapping):
            return
        found: list[Any] = [inputs.get(name) for name in ("labels", "attention_mask", "input_ids")]
        labels, mask, ids = found
        if hasattr(labels, "dim") and labels.dim() > 1 and not labels.is_floating_point():
            self.values["tokens"] = self.values.get("tokens", 0) + (labels != -100).sum()
        if hasattr(mask, "dim") and mask.dim() == 2:
            longest = (mask != 0).sum(1).max()
            self.values["length"] = longest.clamp_min(self.values.get("length", 0))
            self.observed.note_mask(mask)
        elif hasattr(ids, "dim") and ids.dim():
            self.values["length"] = max(ids.shape[-1], int(self.values.get("length", 0)))

    def flush_unused_loss(self) -> None:
        if self.unused_loss is not None:
            self.note_loss(self.unused_loss)
            self.end_step()

    def note_loss(self, loss: Any) -> None:
        self.unused_loss = None
        self.values["loss"] = self.values.get("loss", 0.0) + loss.detach().float().mean()
        indices, self.values["position"] = batches.take()
        self._rows.append(len(indices) or self.values.get("rows", 1))
        if self.explainer:
            self.explainer.after_backward(indices)

    def note_update(self, optimizer: Any) -> None:
        """Just before the optimizer runs: its rate, and the gradient norm if no clipping has measured it."""
        import torch

        self.optimizer = self.optimizer or optimizer
        self.values.setdefault("lr", max(float(group.get("lr") or 0) for group in optimizer.param_groups))
        if self.engine is not None or "grad_norm" in self.values:
            return
        grads = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        parts = [tensors.local(grad.coalesce().values() if grad.is_sparse else grad) for grad in grads]
        full = [part for part in parts if part.element_size() >= 4]
        norms = list(torch._foreach_norm(full)) if full else []  # one kernel for them all
        norms += [torch.linalg.vector_norm(part, dtype=torch.float32) for part in parts if part.element_size() < 4]
        norm = torch.stack([norm.to(norms[0].device) for norm in norms]).norm() if norms else 0.0
        scale = getattr(optimizer, "grad_scale", None)  # a fused optimizer unscales for itself
        self.values["grad_norm"] = norm if scale is None else norm / scale

    def end_step(self) -> None:
        if "loss" not in self.values:
            return
        self.step += 1
        current = probe.current()
        rows, self._rows = self._rows, []
        self.values.pop("rows", None)
        values, self.values = _numbers({**self.values, **self.weights.measure()}), {}
        if self.step == 1:
            self._first_step_done(rows)
        if self.explainer:
            self.explainer.after_step(self.step, values, self.optimizer)
        if self.step == 1:
            values["memory"] = readback.peak_memory()
        current.emit("step", step=self.step, samples=sum(rows), seconds=time.perf_counter() - self._clock, **values)
        replay = current.spec.get("replay")
        if current.finishing:
            if self.step > 2 * self._until:  # a loop that does not read a DataLoader cannot be ended early
                current.emit("exit")
                probe.halt()
        elif self.step >= self._until or self._is_last_step() or (replay and values["position"] >= replay[1]):
            self.pause(ended=False)
        elif self.step == _EARLY_LOOK and math.isfinite(values["loss"]):
            self._look(last=1)
        if self.explainer:
            self.explainer.before_step(self.step + 1)
        self._clock = time.perf_counter()

    def _first_step_done(self, rows: list[int]) -> None:
        setup = readback.describe(self, rows)
        for hook in after_first_step:
            hook()
        probe.current().emit("setup", **setup)

    def _look(self, last: float = math.inf) -> None:
        if self._looked_at != self.step:
            self._looked_at = self.step
            with sharding_kept(self.model, self.engine) if self.trainer else contextlib.nullcontext():
                rows = self.held.measure(last)
            probe.current().emit("held", step=self.step, rows=rows, memory=readback.peak_memory())

    def _is_last_step(self) -> bool:
        """The pause must come before Trainer decides on its last checkpoint, which may be the only save."""
        return self.trainer is not None and bool(self.trainer.state.global_step >= self.trainer.state.max_steps)

    def pause(self, ended: bool) -> None:
        current = probe.current()
        self._look()
        current.emit("pause", step=self.step, ended=ended or self._is_last_step())
        order = current.await_order(self.step)
        self._until = order.get("until", self._until)
        current.finishing = bool(order.get("finish"))


def _numbers(values: dict[str, Any]) -> dict[str, Any]:
    import torch

    by_device: dict[Any, list[str]] = {}
    for name, value in values.items():
        if isinstance(value, torch.Tensor):
            by_device.setdefault(value.device, []).append(name)
    for names in by_device.values():
        scalars = [values[n].full_tensor() if hasattr(values[n], "full_tensor") else values[n] for n in names]
        values.update(zip(names, torch.stack([s.detach().float().reshape(()) for s in scalars]).tolist()))
    return values


def begin(model: Any, trainer: Any = None) -> Recorder:
    global _recorder
    _recorder = Recorder(model, trainer)
    return _recorder


def started() -> bool:
    return _recorder is not None


def get() -> Recorder:
    assert _recorder is not None
    return _recorder
