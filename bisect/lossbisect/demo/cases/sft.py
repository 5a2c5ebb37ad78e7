"""Supervised fine-tuning on prompt/response pairs."""

import json
from dataclasses import dataclass

import torch
from transformers import (
    AutoModelForCausalLM,
    DataCollatorForSeq2Seq,
    HfArgumentParser,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)


@dataclass
class ScriptArguments:
    model_name_or_path: str = "models/tiny-llama"
    data_path: str = "data/chat.jsonl"
    torch_dtype: str = "float32"
    attn_implementation: str = "sdpa"
    model_max_length: int = 128
    padding_side: str = "right"
    use_lora: bool = False
    lora_rank: int = 8


def main():
    args, training_args = HfArgumentParser((ScriptArguments, TrainingArguments)).parse_args_into_dataclasses()
    set_seed(training_args.seed)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(args.model_name_or_path, padding_side=args.padding_side)
    model = AutoModelForCausalLM.from_pretrained(
        args.model_name_or_path, dtype=getattr(torch, args.torch_dtype), attn_implementation=args.attn_implementation
    )
    if args.use_lora:
        from peft import LoraConfig, get_peft_model

        model = get_peft_model(
            model,
            LoraConfig(
                task_type="CAUSAL_LM",
                r=args.lora_rank,
                lora_alpha=2 * args.lora_rank,
                target_modules=["q_proj", "v_proj", "gate_proj", "up_proj"],
            ),
        )

    def encode(row):
        prompt, response = tokenizer.encode(row["prompt"]), tokenizer.encode(row["response"])
        return {
            "input_ids": (prompt + response)[: args.model_max_length],
            "labels": ([-100] * len(prompt) + response)[: args.model_max_length],
        }

    with open(args.data_path) as f:
        dataset = [encode(json.loads(line)) for line in f]
    trainer = Trainer(
        model=model, args=training_args, train_dataset=dataset, data_collator=DataCollatorForSeq2Seq(tokenizer)
    )
    trainer.train()

    if args.use_lora:
        trainer.save_model()
    elif trainer.is_world_process_zero():
        model.config.save_pretrained(training_args.output_dir)
        torch.save({k: v.cpu() for k, v in model.state_dict().items()}, f"{training_args.output_dir}/pytorch_model.bin")


if __name__ == "__main__":
    main()
