"""Fine-tune Qwen2.5-VL: LoRA on the language model, optionally the full merger and vision encoder."""

import json
from dataclasses import dataclass

import torch
from peft import LoraConfig, get_peft_model
from transformers import (
    HfArgumentParser,
    PreTrainedTokenizerFast,
    Qwen2_5_VLForConditionalGeneration,
    Trainer,
    TrainingArguments,
    set_seed,
)


@dataclass
class ModelArguments:
    model_name_or_path: str = "models/tiny-qwen-vl"
    data_path: str = "data/chat.jsonl"
    torch_dtype: str = "bfloat16"
    attn_implementation: str = "sdpa"
    tune_mm_vision: bool = False
    tune_mm_mlp: bool = True


def main():
    args, training_args = HfArgumentParser((ModelArguments, TrainingArguments)).parse_args_into_dataclasses()
    set_seed(training_args.seed)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(args.model_name_or_path)
    model = Qwen2_5_VLForConditionalGeneration.from_pretrained(
        args.model_name_or_path, dtype=getattr(torch, args.torch_dtype), attn_implementation=args.attn_implementation
    )
    visual, image_token = model.model.visual, model.config.image_token_id
    model = get_peft_model(
        model, LoraConfig(r=8, lora_alpha=16, target_modules=r".*language_model.*\.(q|v|gate|up|down)_proj")
    )
    visual.requires_grad_(args.tune_mm_vision)
    visual.merger.requires_grad_(args.tune_mm_mlp)

    with open(args.data_path) as f:
        captions = [tokenizer.encode(json.loads(line)["response"])[:10] for line in f]
    prefix = tokenizer.encode("<vs> <image> <image> <image> <image> <ve>")
    palette = torch.randn(len(tokenizer), 12)  # an image is 4x4 noisy patches in the colour of its first word
    dataset = [(caption, palette[caption[0]] + 0.1 * torch.randn(16, 12)) for caption in captions]

    def collate(rows):
        ids = torch.tensor([prefix + caption for caption, _ in rows])
        return {
            "input_ids": ids,
            "mm_token_type_ids": (ids == image_token).int(),
            "labels": torch.tensor([[-100] * len(prefix) + caption for caption, _ in rows]),
            "pixel_values": torch.cat([patches for _, patches in rows]),
            "image_grid_thw": torch.tensor([[1, 4, 4]] * len(rows)),
        }

    Trainer(model=model, args=training_args, train_dataset=dataset, data_collator=collate).train()


if __name__ == "__main__":
    main()
