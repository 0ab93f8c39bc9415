"""Gossip with an op of its own."""

import torch

import starling


@starling.op
def nudge(mine: torch.Tensor, theirs: torch.Tensor, limit: float) -> torch.Tensor:
    return mine + ((theirs - mine) / 2).clamp(-limit, limit)


@starling.strategy("cautious")
class Cautious(starling.Device):
    """Gossip that limits how far a swap moves each weight."""

    limit: float = 0.001

    async def on_contact(self, contact: starling.Contact) -> None:
        await self.train(steps=1)
        theirs = await contact.swap(self.model)
        if theirs is not None:
            self.model = nudge(self.model, theirs, self.limit)
