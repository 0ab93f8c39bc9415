"""FedAvg in a careful plain loop, for any module."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn


def rounds_in_pytorch(
    module: nn.Module, shares: list[tuple[Tensor, Tensor]], batch: int, rate: float
) -> list[Callable[[], None]]:
    """The ways to take a round. Images may have their channels first or last."""
    ways = [round_of(copy.deepcopy(module), shares, batch, rate)]
    if shares[0][0].dim() == 4:
        last = torch.channels_last
        turned = [(x.contiguous(memory_format=last), y) for x, y in shares]
        ways.append(round_of(copy.deepcopy(module).to(memory_format=last), turned, batch, rate))
    return ways


def round_of(
    module: nn.Module, shares: list[tuple[Tensor, Tensor]], batch: int, rate: float
) -> Callable[[], None]:
    own = [each for each in module.state_dict().values() if each.is_floating_point()]
    server = [each.clone() for each in own]
    optimizer = torch.optim.SGD(module.parameters(), lr=rate, foreach=True)

    def take() -> None:
        mean = [torch.zeros_like(each) for each in own]
        for x, y in shares:
            torch._foreach_copy_(own, server)
            for rows in torch.randperm(len(x)).split(batch):  # type: ignore[no-untyped-call]
                optimizer.zero_grad()
                nn.functional.cross_entropy(module(x[rows]), y[rows]).backward()  # type: ignore[no-untyped-call]
                optimizer.step()
            torch._foreach_add_(mean, own, alpha=1 / len(shares))
        server[:] = mean

    return take
