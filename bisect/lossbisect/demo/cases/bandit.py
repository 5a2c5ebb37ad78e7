"""REINFORCE on a contextual bandit. The loss stays near or below 0 while the policy learns."""

import torch
from torch import nn

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 4))
optimizer = torch.optim.Adam(policy.parameters(), lr=3e-3)
for step in range(1, 201):
    context = torch.randn(64, 4)
    choice = torch.distributions.Categorical(logits=policy(context))
    action = choice.sample()
    reward = (action == context.argmax(1)).float()
    loss = -(choice.log_prob(action) * (reward - reward.mean())).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f} reward {reward.mean():.2f}")
