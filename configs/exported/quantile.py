"""Exports the module of quantile.yaml, which computes its own loss. It needs PyTorch."""

from pathlib import Path

import torch
from torch import Tensor, nn

QUANTILE = 0.9


class UpperBound(nn.Module):
    """It predicts a number that nine targets in ten should stay below."""

    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, features: Tensor, targets: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        excess = targets - 100 * self.network(features).squeeze(1)  # Targets are in the hundreds.
        pinball = torch.maximum(QUANTILE * excess, (QUANTILE - 1) * excess).mean()
        return pinball, {"coverage": (excess <= 0).float().mean()}


torch.manual_seed(0)
batch = {0: torch.export.Dim.DYNAMIC}
example = (torch.zeros(2, 10), torch.zeros(2))
program = torch.export.export(UpperBound(), example, dynamic_shapes=(batch, batch))
torch.export.save(program, Path(__file__).with_suffix(".pt2"))
