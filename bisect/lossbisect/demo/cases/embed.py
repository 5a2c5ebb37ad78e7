"""Learn embeddings under which two noisy views of an item agree, with the rest of the batch as negatives."""

import torch
from torch import nn
from transformers import HfArgumentParser, Trainer, TrainingArguments, set_seed


class Embedder(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 8))

    def forward(self, left, right):
        left, right = (nn.functional.normalize(self.net(view), dim=-1) for view in (left, right))
        return {"loss": nn.functional.cross_entropy(left @ right.T / 0.2, torch.arange(len(left)))}


(args,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
set_seed(args.seed)
items = torch.randn(2048, 16)
noise = torch.linspace(0, 3, 16)  # some features are worth far more than others
dataset = [{"left": item + noise * torch.randn(16), "right": item + noise * torch.randn(16)} for item in items]
Trainer(model=Embedder(), args=args, train_dataset=dataset).train()
