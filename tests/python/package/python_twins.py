"""Built-in strategies of every kind, written again in Python."""

import fedprox  # noqa: F401
import gossip  # noqa: F401

import starling
from starling import Weights


@starling.strategy("my-b-gossip")
class Broadcasting(starling.Device):
    updates: int = 10

    def __init__(self):
        self.heard = []

    async def on_contact(self, contact):
        if contact.fits(self.time_for(1) + contact.time_to_send(self.model)):
            await self.train(steps=1)
            await self.broadcast(self.model)

    def on_message(self, sender, model):
        self.heard.append(model)
        if len(self.heard) == self.updates:
            self.model, self.heard = starling.mean(self.heard), []


@starling.strategy("my-epidemic")
class Epidemic(starling.RoundDevice):
    fanout: int

    async def start_round(self, round):
        await self.train(steps=1)
        round.send(round.draw_neighbours(self.fanout), self.model)

    def end_round(self, received):
        models = [self.model, *(model for _, model in received)]
        self.model = sum(models) / len(models)


@starling.message
class Share:
    weight: float
    model: Weights


@starling.strategy("my-push-sum")
class PushSum(starling.RoundDevice):
    fanout: int
    weight = 1.0

    async def start_round(self, round):
        await self.train(steps=1, gain=1 / self.weight)
        targets = round.draw_neighbours(self.fanout)
        self.weight /= len(targets) + 1
        round.send(targets, Share(self.weight, self.model))

    def end_round(self, received):
        shares = [Share(self.weight, self.model), *(share for _, share in received)]
        self.model = starling.mean([s.model for s in shares], [s.weight for s in shares])
        self.weight = sum(share.weight for share in shares)


@starling.strategy("my-ad-psgd")
class AsynchronousSgd(starling.FreeDevice):
    async def run_freely(self, around):
        while True:
            gradient = await self.gradient(self.model)
            (partner,), mine = around.draw_neighbours(1), self.model
            if (theirs := await around.ask(partner, mine)) is not None:
                self.model += (theirs - mine) / 2
            self.apply_gradient(gradient)
            await around.finish_iteration()

    def serve(self, contact, theirs):
        mine, self.model = self.model, starling.mean([self.model, theirs])
        return mine


class ScaffoldServer(starling.SynchronousServer):
    def __init__(self):
        self.control = 0 * self.model
        self.examples = sum(self.profile_of(client).examples for client in self.clients)

    def extras(self):
        return [self.control]

    async def aggregate(self, updates):
        for update in updates.values():
            self.control += update.examples / self.examples * update.extras[0]
        return await super().aggregate(updates)


@starling.strategy("my-scaffold", server=ScaffoldServer)
class ScaffoldClient(starling.Client):
    def __init__(self):
        self.control = 0 * self.model

    async def fit(self, round):
        (shared,) = round.extras
        trained = await round.train(offset=shared - self.control)
        return trained, [-shared - (trained - round.model) / (round.lr * round.steps)]

    def on_accepted(self, update):
        self.control += update.extras[0]


@starling.strategy("my-fedasync")
class FedAsync(starling.Server):
    concurrency: int
    alpha: float = 0.6

    async def run(self):
        sent, failures = {}, 0
        while True:
            for client in await self.choose_clients(self.concurrency - len(sent)):
                sent[client] = self.round, self.model
                self.ask(client, starling.TrainingRequest(self.model, self.round))
            client, update = await self.next_reply()
            asked_in, start = sent.pop(client)
            failures = 0 if update else failures + 1
            if update:
                self.note("applied", staleness=self.round - asked_in)
                share = self.alpha / (1 + self.round - asked_in) ** 0.5
                self.model = (1 - share) * self.model + share * (start + update.change)
            if failures % len(self.clients) == 0:
                await self.finish_round()
