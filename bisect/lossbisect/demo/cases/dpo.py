"""Direct preference optimisation with TRL."""

import json
from dataclasses import dataclass

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, HfArgumentParser
from trl import DPOConfig, DPOTrainer


@dataclass
class ScriptArguments:
    model_name_or_path: str = "models/tiny-llama"
    data_path: str = "data/preferences.jsonl"
    torch_dtype: str = "float32"


def main():
    args, config = HfArgumentParser((ScriptArguments, DPOConfig)).parse_args_into_dataclasses()
    policy, reference = (
        AutoModelForCausalLM.from_pretrained(args.model_name_or_path, dtype=getattr(torch, args.torch_dtype))
        for _ in range(2)
    )
    with open(args.data_path) as f:
        dataset = Dataset.from_list([json.loads(line) for line in f])
    trainer = DPOTrainer(
        model=policy,
        ref_model=reference,
        args=config,
        train_dataset=dataset,
        processing_class=AutoTokenizer.from_pretrained(args.model_name_or_path),
    )
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
