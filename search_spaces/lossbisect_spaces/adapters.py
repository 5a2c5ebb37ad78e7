"""LoRA and the quantized base model under it."""

from collections.abc import Iterator

from .model import OTHER_RECIPE, POSSIBLE, REMOTE, Evidence, LeftOut, Remedy


def lora_rank(run: Evidence) -> Iterator[Remedy | LeftOut]:
    now = run["lora_rank"]
    if now is None:
        yield LeftOut("lora_rank", "there is no LoRA adapter")
    elif run.kind == "stalled" or now < 4:
        yield Remedy({"lora_rank": now * 4}, OTHER_RECIPE, REMOTE)
    else:
        yield Remedy({"lora_rank": now // 4}, OTHER_RECIPE, REMOTE)


def quantization(run: Evidence) -> Iterator[Remedy | LeftOut]:
    if run["quantization"] == "off":
        yield LeftOut("quantization", "it is off")
    else:
        yield Remedy({"quantization": "off"}, OTHER_RECIPE, POSSIBLE, cost=3)
