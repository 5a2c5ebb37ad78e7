"""Train an autoencoder, and save a running average of its weights."""

import argparse

import torch
from safetensors.torch import save_file
from torch import nn
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--dtype", default="fp16", choices=["fp32", "bf16", "fp16"])
parser.add_argument("--lr", type=float, default=0.3)
parser.add_argument("--decay", type=float, default=0.99999999)
args = parser.parse_args()
dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[args.dtype]

torch.manual_seed(0)
data = (torch.randn(2048, 4) @ torch.randn(4, 16) / 2).to(dtype)
model = nn.Sequential(nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 16)).to(dtype)
optimizer = torch.optim.SGD(model.parameters(), lr=args.lr)
average = {name: torch.zeros_like(value) for name, value in model.state_dict().items()}

step = 0
for _ in range(10):
    for batch in DataLoader(data, batch_size=32, shuffle=True):
        loss = nn.functional.mse_loss(model(batch), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        for name, value in model.state_dict().items():
            average[name].lerp_(value, 1 - args.decay)
        print(f"step {step} loss {loss.item():.4f}")
correction = 1 - args.decay**step  # as in Adam, for an average that starts at zero
save_file({name: (value.float() / correction).to(dtype) for name, value in average.items()}, "average.safetensors")
