"""Reinforcement learning: a bounded replay buffer, a target network, and a cache that fills."""

import collections
import copy
import functools
import random

import numpy as np
import torch
from torch import nn


@functools.lru_cache(maxsize=400)
def observe(state):
    return np.random.default_rng(state).random(20_000, dtype="f4")


def main():
    rng = random.Random(0)
    policy = nn.Sequential(nn.Linear(20_000, 128), nn.ReLU(), nn.Linear(128, 4))
    target = copy.deepcopy(policy)
    optimizer = torch.optim.Adam(policy.parameters())
    buffer = collections.deque(maxlen=600)
    for step in range(3000):
        buffer.append(observe(rng.randrange(5000)) * 2)
        if step % 20 == 19:
            states = torch.from_numpy(np.stack(rng.sample(list(buffer), 16)))
            loss = (policy(states) - target(states).detach() - 1).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if step % 700 == 699:
            target.load_state_dict(policy.state_dict())
    print(loss.item())


main()
