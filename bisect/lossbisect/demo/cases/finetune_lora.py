"""LoRA fine-tuning of a code model, exported from a notebook."""

import json

import torch
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainingArguments,
    set_seed,
)

MODEL = "models/tiny-coder"
SEED = 42

set_seed(SEED)
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float16)
model = get_peft_model(
    model,
    LoraConfig(
        task_type="CAUSAL_LM",
        r=16,
        lora_alpha=16,
        use_rslora=True,
        target_modules=["q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"],
    ),
)

with open("data/code.jsonl") as f:
    dataset = [tokenizer(json.loads(line)["text"], truncation=True, max_length=64) for line in f]

trainer = Trainer(
    model=model,
    train_dataset=dataset,
    data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
    args=TrainingArguments(
        output_dir="out/coder-lora",
        per_device_train_batch_size=16,
        gradient_accumulation_steps=1,
        num_train_epochs=1,
        learning_rate=3e-3,
        lr_scheduler_type="constant",
        weight_decay=0.01,
        max_grad_norm=1.0,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        seed=SEED,
    ),
)
trainer.train()
model.save_pretrained("out/coder-lora")
