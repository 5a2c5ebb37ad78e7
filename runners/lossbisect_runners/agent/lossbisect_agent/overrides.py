"""Library overrides: apply a probe's changes to any script, whatever it hard-codes.

The driver names the TrainingArguments fields and DeepSpeed keys (lossbisect_spaces.names); the rest is applied here.
"""

from __future__ import annotations

import json
import os
from typing import Any

from . import files, probe
from .patching import patch


def set_arguments(args: Any) -> None:
    current = probe.current()
    for name, value in current.spec["overrides"].get("arguments", {}).items():
        if hasattr(args, name):
            setattr(args, name, value)
    if "mixed_precision" in current.changes:  # the variable wins over the fields
        os.environ["ACCELERATE_MIXED_PRECISION"] = current.changes["mixed_precision"]
        if hasattr(args, "mixed_precision"):
            args.mixed_precision = current.changes["mixed_precision"]
    if current.changes.get("zero_stage") == "off":
        os.environ.pop("ACCELERATE_USE_DEEPSPEED", None)
    if current.changes.get("fsdp") == "off":
        os.environ.pop("ACCELERATE_USE_FSDP", None)
    args.push_to_hub, args.report_to = False, []


def _training_arguments(original: Any, args: Any) -> Any:
    """Relies on: subclasses, TRL's among them, end their __post_init__ with the base class's."""
    current = probe.current()
    current.mark_trainer()
    folder = os.path.abspath(os.path.expanduser(args.output_dir or "trainer_output"))
    if not folder.startswith(files.scratch_folder(os.sep)):
        current.facts["output_dir"] = folder
        args.output_dir = files.scratch_folder(folder)
    if isinstance(args.deepspeed, (str, os.PathLike)):
        current.facts["deepspeed_file"] = os.path.abspath(args.deepspeed)
    set_arguments(args)
    return original(args)


def _set_deepspeed_keys(config: dict[str, Any]) -> None:
    """Keys that say "auto" follow the arguments. An absent key is added only where the driver requires it."""
    for path, (value, required) in probe.current().spec["overrides"].get("deepspeed", {}).items():
        *parents, name = path.split(".")
        node = config
        for parent in parents:
            node = node.setdefault(parent, {}) if required else node.get(parent, {})
        if node.get(name) != "auto" and (required or name in node):
            node[name] = value


def _deepspeed_config(original: Any, holder: Any, /, *args: Any, **kwargs: Any) -> None:
    """Relies on: HfDeepSpeedConfig sees every config, from a file or made by accelerate."""
    original(holder, *args, **kwargs)
    _set_deepspeed_keys(holder.config)
    holder.set_stage_and_offload()


def _deepspeed_initialize(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    probe.current().mark_trainer()
    namespace: Any = kwargs.get("args", args[0] if args else None)
    config = kwargs.get("config") or kwargs.get("config_params") or getattr(namespace, "deepspeed_config", None)
    if isinstance(config, (str, os.PathLike)) and os.path.isfile(config):
        probe.current().facts["deepspeed_file"] = os.path.abspath(config)
        if probe.current().spec["overrides"].get("deepspeed"):
            with open(config, encoding="utf-8") as file:
                config = kwargs["config"] = json.load(file)
            kwargs.pop("config_params", None)
            if hasattr(namespace, "deepspeed_config"):
                namespace.deepspeed_config = None
    if isinstance(config, dict):
        _set_deepspeed_keys(config)
    return original(*args, **kwargs)


def _from_pretrained(original: Any, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    import torch
    import transformers

    changes = probe.current().changes
    if "weight_dtype" in changes:
        renamed = tuple(int(part) for part in transformers.__version__.split(".")[:2]) >= (4, 56)
        kwargs.pop("dtype", None), kwargs.pop("torch_dtype", None)
        kwargs["dtype" if renamed else "torch_dtype"] = getattr(torch, changes["weight_dtype"])
    if "attention" in changes:
        kwargs.pop("use_flash_attention_2", None)
        kwargs["attn_implementation"] = changes["attention"]
    if changes.get("quantization") == "off":
        for name in ("quantization_config", "load_in_4bit", "load_in_8bit"):
            kwargs.pop(name, None)
    return original(cls, *args, **kwargs)


def _pad(original: Any, tokenizer: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Set at each use, since scripts assign `tokenizer.padding_side` after loading."""
    current = probe.current()
    tokenizer.padding_side = current.changes.get("padding_side", tokenizer.padding_side)
    current.facts["padding_side"] = kwargs.get("padding_side") or tokenizer.padding_side
    return original(tokenizer, *args, **kwargs)


def _lora_config(original: Any, config: Any) -> Any:
    config.r = probe.current().changes.get("lora_rank", config.r)
    return original(config)


def _accelerator(original: Any, accelerator: Any, /, *args: Any, **kwargs: Any) -> Any:
    changes = probe.current().changes
    if "mixed_precision" in changes:
        os.environ["ACCELERATE_MIXED_PRECISION"] = changes["mixed_precision"]
        if "mixed_precision" in kwargs:
            kwargs["mixed_precision"] = changes["mixed_precision"]
    kwargs.pop("log_with", None)
    return original(accelerator, *args, **kwargs)


def set_optimizer(optimizer: Any) -> None:
    """For optimizers that the script builds itself. Groups keep their rates in proportion."""
    changes, groups = probe.current().changes, optimizer.param_groups
    rates = [float(group["lr"]) for group in groups if group.get("lr")]
    if "learning_rate" in changes and rates and changes["learning_rate"] not in rates:
        for group in groups:
            group["lr"] = group["lr"] / max(rates) * changes["learning_rate"]
    for group in groups:
        if "adam_epsilon" in changes and isinstance(group.get("eps"), float):
            group["eps"] = changes["adam_epsilon"]


def set_model(model: Any) -> list[Any]:
    """Freeze, unfreeze, and cast what the script cast back after loading. Returns the parameters unfrozen."""
    import torch

    changes = probe.current().changes
    floats = [parameter for parameter in model.parameters() if parameter.is_floating_point()]
    if "weight_dtype" in changes:
        target = getattr(torch, changes["weight_dtype"])
        # Beside half-precision weights, float32 ones (adapters, norms) are kept so on purpose.
        for parameter in [p for p in floats if p.dtype != torch.float32] or floats:
            if parameter.dtype != target and not hasattr(parameter, "ds_tensor"):
                parameter.data = parameter.data.to(target)
    unfrozen = []
    for knob, trainable in (("freeze", False), ("unfreeze", True)):
        for path in filter(None, changes.get(knob, "").split(",")):
            for parameter in model.get_submodule(path).parameters():
                if parameter.is_floating_point() and parameter.requires_grad != trainable:
                    parameter.requires_grad_(trainable)
                    unfrozen += [parameter] if trainable else []
    return unfrozen


def install() -> None:
    patch("transformers.training_args:TrainingArguments.__post_init__", _training_arguments)
    patch("accelerate.utils.deepspeed:HfDeepSpeedConfig.__init__", _deepspeed_config)
    patch("deepspeed:initialize", _deepspeed_initialize)
    patch("transformers.modeling_utils:PreTrainedModel.from_pretrained", _from_pretrained)
    patch("transformers.tokenization_utils_base:PreTrainedTokenizerBase.pad", _pad)
    patch("transformers.tokenization_utils_base:PreTrainedTokenizerBase.__call__", _pad)
    patch("peft.tuners.lora.config:LoraConfig.__post_init__", _lora_config)
    patch("accelerate.accelerator:Accelerator.__init__", _accelerator)
