"""FedProto, of Tan et al. (AAAI 2022), in which only each label's mean features travel."""

import torch

import starling

averaged = starling.op(lambda sums, counts: (sums / counts.clamp_min(1), counts.clamp_max(1)))


@starling.loss
def pulled(model: starling.Model, batch: starling.Batch, n: int, *shared: torch.Tensor) -> object:
    features, labels = model.features(batch.x), torch.eye(n)[batch.y]
    pull = ((features - shared[0][batch.y]).square() * shared[1][batch.y]).mean() if shared else 0
    return batch.loss(model(batch.x)) + pull, labels.T @ features.detach(), labels.sum(0)[:, None]


class Server(starling.SynchronousServer):
    async def aggregate(self, updates: dict[int, starling.Update]) -> None:
        means_and_holders = zip(*(each.tensors for each in updates.values()), strict=True)
        self.shared_tensors = averaged(*map(sum, means_and_holders))


@starling.strategy("my-fedproto", server=Server, sends_model=False)
class FedProto(starling.Client):
    async def fit(
        self, round: starling.LocalRound
    ) -> tuple[starling.Weights, list[starling.Tensor]]:
        model = await round.train(loss=pulled(len(self.profile.label_counts), *round.tensors))
        return model, averaged(*round.sums)
