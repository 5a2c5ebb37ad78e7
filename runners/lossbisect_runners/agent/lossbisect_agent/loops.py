"""Hook the backward call, clipping, the loss scaler, optimizers and DeepSpeed's engine.

Under a Trainer these only add signals to its step. In a plain loop they also find the model and end each step.
"""

from __future__ import annotations

import functools
import math
import weakref
from typing import Any

from . import origins, overrides, probe, recorder
from .patching import patch, when_imported, wrap

_modules: list[weakref.ref[Any]] = []
_model: Any = None  # of a plain loop, from the time that its optimizer is built
_LOOKS_AT_THE_LOSS = [
    ("Tensor", "item"),
    *((owner, test) for owner in ("Tensor", "torch") for test in ("isnan", "isfinite")),
]
_inside = {"backward": 0, "scaler": 0, "engine": 0}


def _plain() -> bool:
    return recorder.started() and recorder.get().trainer is None


def _module_init(original: Any, module: Any, /, *args: Any, **kwargs: Any) -> None:
    original(module, *args, **kwargs)
    if not recorder.started():
        _modules.append(weakref.ref(module))
        probe.current().facts.setdefault("seeded", False)


def _manual_seed(original: Any, seed: Any) -> Any:
    probe.current().facts.setdefault("seeded", True)  # only a seed before the first module fixes its weights
    return original(seed)


def _owner(parameters: list[Any]) -> Any:
    """The outermost module that holds the parameters, or a container of them if there are several."""
    import torch

    alive = [module for module in (ref() for ref in _modules) if module is not None and "_modules" in vars(module)]
    children = {id(child) for module in alive for child in module.children()}
    missing = {id(parameter) for parameter in parameters}
    roots: dict[str, Any] = {}
    for module in alive:
        held = set() if id(module) in children else {id(parameter) for parameter in module.parameters()}
        if held & missing:
            roots[f"{type(module).__name__.lower()}{len(roots) or ''}"] = module
            missing -= held
    if len(roots) == 1:
        return next(iter(roots.values()))
    return torch.nn.ModuleDict(roots or {"parameters_": torch.nn.ParameterList(parameters)})


def _optimizer_init(original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
    global _model
    original(optimizer, *args, **kwargs)
    current = probe.current()
    current.mark_trainer()
    overrides.set_optimizer(optimizer)
    for group in optimizer.param_groups:
        current.facts["built_lr"] = max(current.facts.get("built_lr", 0.0), float(group.get("lr") or 0))
    if "trainer" not in current.facts and _model is None:
        _model = _owner([parameter for group in optimizer.param_groups for parameter in group["params"]])
        known = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        optimizer.param_groups[0]["params"] += [p for p in overrides.set_model(_model) if id(p) not in known]
        _await_forward(_model)


def _looked_at(original: Any, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A loop that tests its loss and then skips, breaks or exits never calls backward on the NaN."""
    import torch

    result = original(tensor, *args, **kwargs)
    is_loss = getattr(tensor, "grad_fn", None) is not None and tensor.dim() == 0 and not torch.compiler.is_compiling()
    if is_loss and not math.isfinite(float(tensor.detach())):
        recorder.get().unused_loss = tensor.detach()
    return result


def _await_forward(model: Any) -> None:
    """Training starts at the first forward pass with gradients: by then the model is wrapped, moved and sharded."""
    import torch

    def before_forward(module: Any, args: Any, kwargs: Any) -> None:
        if not torch.is_grad_enabled() or "trainer" in probe.current().facts:
            return
        if not recorder.started():
            recorder.begin(model)
            for owner, name in _LOOKS_AT_THE_LOSS:
                wrap(torch.Tensor if owner == "Tensor" else torch, name, _looked_at)
        recorder.get().flush_unused_loss()
        recorder.get().note_batch(kwargs or args)

    for root in model.values() if isinstance(model, torch.nn.ModuleDict) else [model]:
        root.register_forward_pre_hook(before_forward, with_kwargs=True)


def _engine_init(original: Any, engine: Any, /, *args: Any, **kwargs: Any) -> None:
    global _model
    model = kwargs.get("model", args[1] if len(args) > 1 else None)
    if "trainer" not in probe.current().facts and _model is None:
        _model = model
        overrides.set_model(model)
        _await_forward(model)
    original(engine, *args, **kwargs)


def _record_backward(loss: Any, run: Any) -> Any:
    if not recorder.started() and _model is not None and "trainer" not in probe.current().facts:
        recorder.begin(_model)  # the loop calls a method other than forward
    _inside["backward"] += 1
    try:
        result = run()
    finally:
        _inside["backward"] -= 1
    if _plain() and not _inside["backward"] and loss.numel() == 1:
        recorder.get().note_loss(getattr(loss, "_lossbisect_unscaled", loss))
    return result


def _backward(original: Any, loss: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _record_backward(loss, lambda: original(loss, *args, **kwargs))


def _engine_backward(original: Any, engine: Any, /, loss: Any, *args: Any, **kwargs: Any) -> Any:
    share = loss.detach() / engine.gradient_accumulation_steps()
    return _record_backward(share, lambda: original(engine, loss, *args, **kwargs))


def _scale(original: Any, scaler: Any, /, outputs: Any) -> Any:
    scaled = original(scaler, outputs)
    if scaled is not outputs and hasattr(outputs, "detach"):
        scaled._lossbisect_unscaled = outputs.detach()
    return scaled


def _scaler_step(original: Any, scaler: Any, /, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    if not recorder.started() or not scaler.is_enabled():
        return original(scaler, optimizer, *args, **kwargs)
    _inside["scaler"] += 1
    try:
        return original(scaler, optimizer, *args, **kwargs)
    finally:
        _inside["scaler"] -= 1
        recorder.get().note_update(optimizer)  # in case the scaler skipped it


def _scaler_update(original: Any, scaler: Any, /, *args: Any, **kwargs: Any) -> None:
    """A skip shows as a fall of the scale. Accelerate's own flag is wrong with fused optimizers."""
    before = getattr(scaler, "_scale", None)
    before = before.clone() if before is not None and recorder.started() else None
    original(scaler, *args, **kwargs)
    if before is not None:
        recorder.get().values.update(scale=before, skipped=(scaler._scale < before) | (before == 0))
        if _plain() and not _inside["engine"]:
            recorder.get().end_step()


def _clip(original: Any, /, parameters: Any, max_norm: Any, *args: Any, **kwargs: Any) -> Any:
    if _plain():
        max_norm = probe.current().changes.get("max_grad_norm", max_norm)
        recorder.get().observed.max_grad_norm = float(max_norm)
    norm = original(parameters, max_norm, *args, **kwargs)
    if recorder.started() and norm is not None:
        recorder.get().values.setdefault("grad_norm", norm)
    return norm


def _accelerator_clip(original: Any, accelerator: Any, /, *args: Any, **kwargs: Any) -> Any:
    if recorder.started() and recorder.get().engine is not None:  # it only reads the norm of the engine's last step
        return original(accelerator, *args, **kwargs)
    return _clip(functools.partial(original, accelerator), *args, **kwargs)


def _before_update(optimizer: Any, args: Any, kwargs: Any) -> None:
    import torch

    if not probe.active() or not recorder.started():
        return
    record, limit = recorder.get(), probe.current().changes.get("max_grad_norm")
    if _plain() and not _inside["engine"]:
        if "loss" not in record.values:  # the backward pass is still to come, in a closure
            return
        origins.note_site("step")
        if limit and "grad_norm" not in record.values:
            torch.nn.utils.clip_grad_norm_([p for group in optimizer.param_groups for p in group["params"]], limit)
    record.note_update(optimizer)


def _after_update(optimizer: Any, args: Any, kwargs: Any) -> None:
    ends_the_step = probe.active() and _plain() and not _inside["scaler"] and not _inside["engine"]
    if ends_the_step and "loss" in recorder.get().values:
        recorder.get().note_update(optimizer)
        recorder.get().end_step()


def _engine_step(original: Any, engine: Any, /, *args: Any, **kwargs: Any) -> None:
    """Relies on: _take_model_step runs once per optimizer step, and sets the norm and `_step_applied`."""
    if not recorder.started():
        original(engine, *args, **kwargs)
        return
    record = recorder.get()
    record.engine = engine
    record.note_update(getattr(engine, "basic_optimizer", None) or engine.optimizer)
    if engine.fp16_enabled():
        record.values["scale"] = getattr(engine.optimizer, "loss_scale", None) or engine.optimizer.cur_scale
    _inside["engine"] += 1
    try:
        original(engine, *args, **kwargs)
    finally:
        _inside["engine"] -= 1
    record.values["skipped"] = not engine.was_step_applied()
    if engine.get_global_grad_norm() is not None:
        record.values["grad_norm"] = engine.get_global_grad_norm()
    if _plain():
        record.end_step()


def _hook_optimizers(module: Any) -> None:
    module.register_optimizer_step_pre_hook(_before_update)
    module.register_optimizer_step_post_hook(_after_update)


def install() -> None:
    when_imported("torch.optim.optimizer", _hook_optimizers)
    patch("torch.nn.modules.module:Module.__init__", _module_init)
    patch("torch.random:manual_seed", _manual_seed)
    patch("torch.optim.optimizer:Optimizer.__init__", _optimizer_init)
    patch("torch._tensor:Tensor.backward", _backward)
    patch("torch.nn.utils:clip_grad_norm_", _clip)
    patch("accelerate.accelerator:Accelerator.clip_grad_norm_", _accelerator_clip)
    patch("torch.amp.grad_scaler:GradScaler.scale", _scale)
    patch("torch.amp.grad_scaler:GradScaler.step", _scaler_step)
    patch("torch.amp.grad_scaler:GradScaler.update", _scaler_update)
    patch("deepspeed.runtime.engine:DeepSpeedEngine.__init__", _engine_init)
    patch("deepspeed.runtime.engine:DeepSpeedEngine.backward", _engine_backward)
    patch("deepspeed.runtime.engine:DeepSpeedEngine._take_model_step", _engine_step)
