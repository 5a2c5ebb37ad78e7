"""Predict a meter's next reading with a plain PyTorch loop. Settings are constants."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

LEARNING_RATE = 0.01
DTYPE = torch.float16

torch.manual_seed(0)
readings = torch.randn(4800, 8)
target = readings[:, -2:].mean(1, keepdim=True)
readings[4321] *= 4000  # a meter that reported in other units for a day
target[4321] *= 4000
loader = DataLoader(TensorDataset(readings, target), batch_size=16)

model = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1)).to(DTYPE)
optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE)
for step, (x, y) in enumerate(loader, 1):
    loss = (model(x.to(DTYPE)) - y.to(DTYPE)).square().add(1).log().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
torch.save(model.state_dict(), "forecast.pt")
