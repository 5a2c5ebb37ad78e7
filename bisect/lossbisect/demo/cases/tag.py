"""Tag points by quadrant, with hand-written gradient accumulation."""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--accum-steps", type=int, default=4)
args = parser.parse_args()

torch.manual_seed(0)
points = torch.randn(4096, 2)
loader = DataLoader(TensorDataset(points, (points[:, 0] > 0) + 2 * (points[:, 1] > 0)), batch_size=args.batch)
model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 4))
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
weight = 1 // args.accum_steps
for seen, (x, y) in enumerate(loader, 1):
    loss = weight * nn.functional.cross_entropy(model(x), y)
    loss.backward()
    if seen % args.accum_steps == 0:
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {seen // args.accum_steps} loss {loss.item():.4f}")
