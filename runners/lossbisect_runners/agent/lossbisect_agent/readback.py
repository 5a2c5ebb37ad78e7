"""Read back what the run really uses, from the engine, the parameters and the optimizer, not from its arguments."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import math
import os
import platform
import sys
from typing import Any

from . import origins, probe, tensors

_LIBRARIES = (
    "torch transformers accelerate deepspeed peft trl datasets tokenizers bitsandbytes flash-attn llamafactory "
    "ms-swift axolotl unsloth"
).split()
_MOST_MODULES = 600


class Observed:
    """What can only be seen while the first step runs."""

    def __init__(self, model: Any) -> None:
        import torch

        self.autocast = "no"
        self.max_grad_norm = 0.0
        self.padding_side: str | None = None
        leaves = [m for m in model.modules() if isinstance(m, (torch.nn.Linear, torch.nn.modules.conv._ConvNd))]
        self._hooks = [leaf.register_forward_hook(self._note_autocast) for leaf in leaves[:: len(leaves) // 8 + 1]]

    def _note_autocast(self, module: Any, args: Any, output: Any) -> None:
        import torch

        for tensor in tensors.floats(output):
            try:
                enabled = torch.is_autocast_enabled(tensor.device.type)
            except TypeError:  # before torch 2.4
                enabled = torch.is_autocast_enabled() or torch.is_autocast_cpu_enabled()
            if enabled:
                self.autocast = {torch.float16: "fp16", torch.bfloat16: "bf16"}.get(tensor.dtype, self.autocast)

    def note_mask(self, mask: Any) -> None:
        if self._hooks and self.padding_side is None and not mask.all():
            self.padding_side = "right" if mask[:, 0].all() else "left"

    def close(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()


def _narrowest(parameters: list[Any]) -> str:
    names = {tensors.dtype_name(parameter.dtype) for parameter in parameters}
    return next((name for name in ("float16", "bfloat16", "float32", "float64") if name in names), "float32")


def _model_settings(model: Any) -> dict[str, Any]:
    modules = list(model.modules())
    configs = [module.config for module in modules if hasattr(module, "from_pretrained") and hasattr(module, "config")]
    ranks = [rank for module in modules if isinstance(getattr(module, "r", None), dict) for rank in module.r.values()]
    kinds = {type(module).__name__ for module in modules}
    quantized = "4bit" if "Linear4bit" in kinds else "8bit" if "Linear8bitLt" in kinds else "off"
    checkpointing = ("gradient_checkpointing", "activation_checkpointing")
    return {
        "weight_dtype": _narrowest(list(model.parameters())),
        "attention": next(filter(None, (getattr(config, "_attn_implementation", None) for config in configs)), None),
        "lora_rank": max(ranks, default=None),
        "quantization": quantized,
        "gradient_checkpointing": any(vars(module).get(name) is True for module in modules for name in checkpointing),
    }


def _optimizer_settings(optimizer: Any, asked: float | None) -> dict[str, Any]:
    if optimizer is None:
        return {}
    groups = optimizer.param_groups
    built = probe.current().facts.get("built_lr")
    rates = [float(group.get("max_lr") or group.get("initial_lr") or built or group.get("lr") or 0) for group in groups]
    name = type(optimizer).__name__.lower()
    if name == "adamw":
        name = "adamw_torch_fused" if groups[0].get("fused") else "adamw_torch"
    epsilon = groups[0].get("eps")
    return {
        "learning_rate": asked if asked and any(math.isclose(asked, rate) for rate in rates) else max(rates),
        "optimizer": name,
        "adam_epsilon": epsilon if isinstance(epsilon, float) else None,
    }


def _engine_settings(engine: Any) -> dict[str, Any]:
    offload = engine.zero_offload_optimizer()
    half = "fp16" if engine.fp16_enabled() else "bf16" if engine.bfloat16_enabled() else None
    return {
        "zero_stage": int(engine.zero_optimization_stage()),
        "overlap_comm": bool(engine.zero_overlap_comm()),
        "offload": "none" if offload is None else str(getattr(offload.device, "value", offload.device)),
        "max_grad_norm": float(engine.gradient_clipping()),
        **({"mixed_precision": half} if half else {}),
    }


def _trainer_settings(trainer: Any) -> dict[str, Any]:
    args = trainer.args
    return {
        "batch_size": trainer._train_batch_size // max(1, args.n_gpu),
        "accumulation_steps": args.gradient_accumulation_steps,
        "max_grad_norm": float(args.max_grad_norm or 0),
        "warmup": None if args.lr_scheduler_type == "constant" else args.get_warmup_steps(trainer.state.max_steps),
        "fsdp": "on" if trainer.is_fsdp_enabled else "off",
        "torch_compile": bool(args.torch_compile),
    }


def _module_tree(model: Any) -> list[list[Any]]:
    """[path, weights, trainable weights], shallowest first."""
    counts: dict[str, list[int]] = {}
    for name, parameter in model.named_parameters():
        parts = [part for part in name.split(".")[:-1] if not part.endswith("_wrapped_module")]
        for depth in range(len(parts) + 1):
            count = counts.setdefault(".".join(parts[:depth]), [0, 0])
            count[0] += tensors.size(parameter)
            count[1] += tensors.size(parameter) if parameter.requires_grad else 0
    return [[path, *counts[path]] for path in sorted(counts, key=lambda path: path.count("."))[:_MOST_MODULES]]


def _environment(device: Any) -> dict[str, Any]:
    import torch

    versions = {}
    for name in _LIBRARIES:
        try:
            versions[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
    gpus = [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())] if device.type == "cuda" else []
    return {
        "python": platform.python_version(),
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cuda": torch.version.cuda,
        "gpus": gpus,
        "libraries": versions,
    }


def peak_memory() -> int | None:
    """Bytes: the GPU allocator's peak or, on a CPU, the resident size."""
    import torch

    if torch.cuda.is_initialized():
        return sum(int(torch.cuda.max_memory_allocated(n)) for n in range(torch.cuda.device_count()))
    if importlib.util.find_spec("resource") is None:
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def describe(record: Any, rows: list[int]) -> dict[str, Any]:
    import torch

    model, trainer, observed, facts = record.model, record.trainer, record.observed, probe.current().facts
    observed.close()
    parameters = list(model.parameters())
    device = max((parameter.device for parameter in parameters), key=lambda device: device.type == "cuda")
    effective = {
        "mixed_precision": observed.autocast,
        "batch_size": max(rows),
        "accumulation_steps": len(rows),
        "max_grad_norm": observed.max_grad_norm,
        "zero_stage": "off",
        "padding_side": observed.padding_side or facts.get("padding_side"),
        "max_length": facts.get("max_length"),
        "tf32": bool(device.type == "cuda" and _tf32()),
        **_model_settings(model),
        **_optimizer_settings(record.optimizer, trainer.args.learning_rate if trainer else None),
        **(_trainer_settings(trainer) if trainer else {}),
        **(_engine_settings(record.engine) if record.engine is not None else {}),
    }
    replicas = record.world * (max(1, trainer.args.n_gpu) if trainer else 1)
    described = {"samples_per_step": effective["batch_size"] * effective["accumulation_steps"] * replicas}
    if record.rank:
        return described
    config: Any = next((module.config for module in model.modules() if hasattr(module, "from_pretrained")), None)
    text_config = config.get_text_config() if hasattr(config, "get_text_config") else config
    cuda = device.type == "cuda"
    return {
        **described,
        **{name: facts[name] for name in facts if name not in effective},
        "effective": effective,
        "trainable_dtype": _narrowest([parameter for parameter in parameters if parameter.requires_grad]),
        "modules": _module_tree(model),
        "world": record.world,
        "launched": "LOCAL_RANK" in os.environ,
        "device": device.type,
        "gpus_used": sum(torch.cuda.max_memory_allocated(n) > 0 for n in range(torch.cuda.device_count()))
        if cuda
        else 0,
        "bf16_supported": not cuda or bool(torch.version.hip) or torch.cuda.get_device_capability(device)[0] >= 8,
        "total_steps": trainer.state.max_steps if trainer else None,
        "model": {
            "class": type(model).__name__,
            "name": getattr(config, "_name_or_path", None),
            "revision": getattr(config, "_commit_hash", None),
            "positions": getattr(text_config, "max_position_embeddings", None),
        },
        "script": os.path.abspath(getattr(sys.modules["__main__"], "__file__", None) or sys.argv[0]),
        "argv": sys.argv[1:],
        "options": origins.options,
        "sites": origins.sites,
        "environment": _environment(device),
    }


def _tf32() -> bool:
    import torch

    matmul = torch.backends.cuda.matmul
    precision = getattr(matmul, "fp32_precision", None)  # mixing the old switch with this one raises
    return bool(matmul.allow_tf32 if precision is None else precision == "tf32")
