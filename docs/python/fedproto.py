"""FedProto, of Tan et al. (AAAI 2022), in which only each label's mean features travel."""

import torch

import starling

averaged = starling.op(lambda sums, counts: (sums / counts.clamp_min(1), counts.clamp_max(1)))


@starling.loss
def pulled(model, batch, classes, means=None, known=None):
    features = model.features(batch.x)
    labels = torch.eye(classes)[batch.y]
    pull = 0 if means is None else ((features - means[batch.y]).square() * known[batch.y]).mean()
    return batch.loss(model(batch.x)) + pull, labels.T @ features.detach(), labels.sum(0)[:, None]


class Server(starling.SynchronousServer):
    def aggregate(self, updates):
        self.shared_tensors = averaged(
            *[sum(u.tensors[i] for u in updates.values()) for i in (0, 1)]
        )


@starling.strategy("my-fedproto", server=Server, sends_model=False)
class FedProto(starling.Client):
    async def fit(self, round):
        model = await round.train(loss=pulled(len(self.profile.label_counts), *round.tensors))
        return model, averaged(*round.sums)
