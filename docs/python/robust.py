"""A selector and an aggregator, which both work with built-in strategies."""

import torch

import starling


@starling.strategy("by-loss", base="fedavgm")
class HighestLoss(starling.Selector):
    """Asks some clients for their loss, and chooses those with the highest."""

    candidates: int = 20

    async def choose(self, count: int) -> list[int]:
        asked = await self.draw(max(count, self.candidates))
        reports = await self.poll(asked, starling.LossRequest(self.model))
        return sorted(reports, key=lambda client: -self.read(reports[client].loss))[:count]


@starling.op
def clip(vector: torch.Tensor, bound: float) -> torch.Tensor:
    return vector * bound / vector.square().sum().sqrt().clamp(min=bound)


@starling.aggregator("clipped-mean")
def clipped_mean(
    vectors: list[starling.Weights], weights: list[float], bound: float = 1.0
) -> starling.Weights:
    """The mean, after each vector has been shortened to at most `bound`."""
    clipped: list[starling.Weights] = [clip(vector, bound) for vector in vectors]
    return starling.mean(clipped, weights)
