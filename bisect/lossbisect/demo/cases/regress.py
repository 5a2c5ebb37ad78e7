"""Fit a small regression network with a plain Accelerate loop."""

import argparse

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--csv", default="data/sensors.csv")
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--batch_size", type=int, default=32)
parser.add_argument("--grad_accum", type=int, default=1)
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--mixed_precision", default="no", choices=["no", "fp16", "bf16"])
parser.add_argument("--max_grad_norm", type=float, default=0.0, help="0 turns clipping off")
parser.add_argument("--seed", type=int, default=42)
args = parser.parse_args()

set_seed(args.seed)
accelerator = Accelerator(mixed_precision=args.mixed_precision, gradient_accumulation_steps=args.grad_accum)
table = torch.from_numpy(np.genfromtxt(args.csv, delimiter=",", skip_header=1)).float()
loader = DataLoader(TensorDataset(table[:, :-1], table[:, -1:]), batch_size=args.batch_size, shuffle=True)
model = nn.Sequential(nn.Linear(6, 64), nn.GELU(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=args.lr, momentum=0.9)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

step = 0
for epoch in range(args.epochs):
    for x, y in loader:
        with accelerator.accumulate(model):
            loss = nn.functional.mse_loss(model(x), y)
            accelerator.backward(loss)
            if accelerator.sync_gradients and args.max_grad_norm:
                accelerator.clip_grad_norm_(model.parameters(), args.max_grad_norm)
            optimizer.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            step += 1
            accelerator.print(f"epoch {epoch} step {step} loss {loss.item():.4f}")
accelerator.save_model(model, "out/regress")
