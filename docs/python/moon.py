"""MOON, of Li, He and Song (CVPR 2021), as a loss of three models."""

import torch
from torch.nn import functional

import starling


@starling.loss
def contrastive(
    model: starling.Model, batch: starling.Batch, others: list[starling.Model], mu: float
) -> torch.Tensor:
    own = model.features(batch.x)
    likeness = [functional.cosine_similarity(own, each.features(batch.x)) for each in others]
    odds = (torch.stack(likeness, 1) / 0.5).log_softmax(1)
    return batch.loss(model(batch.x)) - mu * odds[:, 0].mean()


@starling.strategy("my-moon")
class Moon(starling.Client):
    """Draws the features towards the server's model's, and away from the client's last one's."""

    mu: float = 1.0
    last: starling.Weights | None = None

    async def fit(self, round: starling.LocalRound) -> starling.Weights:
        others = [round.model, self.last or round.model]
        self.last = await round.train(loss=contrastive(others, self.mu))
        return self.last
