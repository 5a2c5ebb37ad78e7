"""Image captioning with a small vision encoder, a merger and a pretrained language model."""

import json
from dataclasses import dataclass

import torch
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer, HfArgumentParser, Trainer, TrainingArguments, set_seed


@dataclass
class ModelArguments:
    model_name_or_path: str = "models/tiny-llama"
    data_path: str = "data/chat.jsonl"
    torch_dtype: str = "bfloat16"
    freeze_vision_encoder: bool = True
    freeze_merger: bool = False
    freeze_llm: bool = False


class Visual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, 16, 2, stride=2, bias=False), nn.GELU())
        self.merger = nn.Conv2d(16, width, 2, stride=2, bias=False)

    def forward(self, images):
        tokens = self.merger(self.encoder(images)).flatten(2).transpose(1, 2)
        return tokens / (tokens.pow(2).sum(-1, keepdim=True).sqrt() + 1e-4)


class Captioner(nn.Module):
    def __init__(self, llm):
        super().__init__()
        self.llm = llm
        self.visual = Visual(llm.config.hidden_size).to(llm.dtype)

    def forward(self, pixel_values, input_ids, labels):
        image = self.visual(pixel_values.to(self.llm.dtype))
        embeds = torch.cat([image.to(self.llm.dtype), self.llm.get_input_embeddings()(input_ids)], dim=1)
        labels = nn.functional.pad(labels, (image.shape[1], 0), value=-100)
        return self.llm(inputs_embeds=embeds, labels=labels)


def main():
    args, training_args = HfArgumentParser((ModelArguments, TrainingArguments)).parse_args_into_dataclasses()
    set_seed(training_args.seed)
    tokenizer = AutoTokenizer.from_pretrained(args.model_name_or_path)
    model = Captioner(
        AutoModelForCausalLM.from_pretrained(args.model_name_or_path, dtype=getattr(torch, args.torch_dtype))
    )
    model.visual.encoder.requires_grad_(not args.freeze_vision_encoder)
    model.visual.merger.requires_grad_(not args.freeze_merger)
    model.llm.requires_grad_(not args.freeze_llm)

    palette, dataset = torch.randn(len(tokenizer), 3, 1, 1), []
    with open(args.data_path) as f:
        for i, line in enumerate(f):
            ids = tokenizer.encode(json.loads(line)["response"])[:10]
            image = palette[ids[0]] + 0.1 * torch.randn(3, 4 if i % 3 == 0 else 8, 8)
            image = nn.functional.pad(image, (0, 0, 0, 8 - image.shape[1]))  # pad landscape images to a square
            dataset.append({"pixel_values": image, "input_ids": ids, "labels": ids})

    Trainer(model=model, args=training_args, train_dataset=dataset).train()


if __name__ == "__main__":
    main()
