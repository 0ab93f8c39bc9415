"""A client whose training is an ordinary PyTorch loop."""

import torch
from torch.nn import functional

import starling


@starling.strategy("my-plain")
class Plain(starling.EagerClient):
    """Trains with PyTorch's own optimizer, and clips each gradient."""

    bound: float = 10.0

    def fit(
        self, net: torch.nn.Module, batches: starling.Batches, round: starling.EagerRound
    ) -> None:
        optimizer = torch.optim.SGD(net.parameters(), lr=round.lr)
        for x, y in batches:
            optimizer.zero_grad()
            functional.cross_entropy(net(x), y).backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), self.bound)
            optimizer.step()
