"""FedProx (Li et al., 2020), as the built-in strategy `fedprox` does it."""

import starling


@starling.strategy("my-fedprox")
class FedProx(starling.Client):
    """Pulls each client's training towards the server's model."""

    mu: float = 0.01

    async def fit(self, round: starling.LocalRound) -> starling.Weights:
        # The loss gains mu/2 |w - x|^2, so each gradient gains mu w - mu x.
        return await round.train(l2=self.mu, offset=-self.mu * round.model)
