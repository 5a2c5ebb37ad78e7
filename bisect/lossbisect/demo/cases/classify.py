"""Train a small BERT to tell which half of the vocabulary a sentence mostly uses."""

from dataclasses import dataclass

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    set_seed,
)


@dataclass
class TaskArguments:
    samples: int = 2048
    label_noise: float = 0.0
    half: bool = False


task, args = HfArgumentParser((TaskArguments, TrainingArguments)).parse_args_into_dataclasses()
set_seed(args.seed)
labels = torch.randint(2, (task.samples,))
leaning = torch.rand(task.samples, 12) < 0.85
ids = torch.randint(1, 32, (task.samples, 12)) + 32 * (leaning == labels[:, None].bool())
labels = torch.where(torch.rand(task.samples) < task.label_noise, 1 - labels, labels)
dataset = [{"input_ids": row, "labels": label} for row, label in zip(ids, labels, strict=True)]

config = BertConfig(vocab_size=64, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
model = BertForSequenceClassification(config)
if task.half:
    model.half()
trainer = Trainer(model=model, args=args, train_dataset=dataset)
trainer.train()
trainer.save_model()
