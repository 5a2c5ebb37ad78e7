"""Train a small T5 to replace each word of a sentence by the next one in the vocabulary."""

import sys
from dataclasses import dataclass

import torch
from transformers import (
    HfArgumentParser,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    T5Config,
    T5ForConditionalGeneration,
    set_seed,
)


@dataclass
class ModelArguments:
    dtype: str = "float32"


model_args, args = HfArgumentParser((ModelArguments, Seq2SeqTrainingArguments)).parse_yaml_file(sys.argv[1])
set_seed(args.seed)
source = torch.randint(2, 30, (1024, 6))
dataset = [{"input_ids": row, "labels": row + 1} for row in source]

config = T5Config(vocab_size=32, d_model=32, d_kv=8, d_ff=64, num_layers=1, num_heads=4, decoder_start_token_id=0)
model = T5ForConditionalGeneration(config).to(getattr(torch, model_args.dtype))
trainer = Seq2SeqTrainer(model=model, args=args, train_dataset=dataset)
trainer.train()
trainer.save_model()
