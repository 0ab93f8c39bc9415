"""What a strategy in Python can and cannot do with private values, statistics and its base."""

import pytest
import torch
from package_worlds import FEDERATED
from torch import nn
from torch.nn import functional

import starling

EXACT = {"runtime": {"dtype": "float64"}, "network": {"precision": "float64"}}


def run(config):
    return starling.run(config, out="out", force=True, threads=1, report=False, progress=False)


def normalized_net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 3))


class Answers(starling.Client):
    async def serve(self, contact, request):
        return await self.gradient(request)


class Tells(starling.Client):
    async def serve(self, contact, request):
        return request * self.read(await self.loss(request))


@pytest.mark.parametrize("client", [Answers, Tells])
def test_a_server_that_polls_its_clients_fails_under_privacy(program, client):
    @starling.strategy("polling", client=client)
    class Polling(starling.SynchronousServer):
        async def advance(self, change):
            replies = await self.poll(self.clients, self.model)
            self.model = self.model - 0.1 * starling.mean(replies.values())

    config = FEDERATED | {"strategy": "polling"}
    assert run(config).summary.status[0] == "ok"
    with pytest.raises(Exception, match="its message 'model' comes from private examples"):
        run(config | {"privacy": {"level": "client", "clip": 1, "noise": 1}})


@pytest.mark.parametrize("level", ["client", "example"])
def test_labels_are_withheld_under_privacy(program, level):
    @starling.strategy("by-labels")
    class ByLabels(starling.SynchronousServer):
        async def advance(self, change):
            self.log_metric("first", self.profile_of(0).label_counts[0])

    with pytest.raises(ValueError, match="label_counts come from private examples"):
        run(
            FEDERATED
            | {"strategy": "by-labels", "privacy": {"level": level, "clip": 1, "noise": 1}}
        )


@starling.op
def norm(vector):
    return vector.norm()


@starling.op
def clip(vector, bound):
    return vector * bound / vector.norm().clamp(min=bound)


@starling.op
def descend(weights, gradient, rate):
    return weights - rate * gradient


def test_a_gradients_norm_is_pytorchs(program):
    @starling.strategy("norm")
    class Norm(starling.Client):
        async def fit(self, round):
            self.log_metric("norm", norm(await self.gradient(round.model)))
            return round.model

    net = normalized_net()
    x, y = 5 + torch.rand(40, 8), torch.arange(40) % 3
    config = {"model": net, "data": {"train": (x, y), "test": (x, y)}, "strategy": "norm"}
    results = run(
        config | {"train": {"batch_size": "full"}, "devices": {"count": 1}, "stop": {"rounds": 1}}
    )
    functional.cross_entropy(net(x), y).backward()
    expected = torch.cat([each.grad.flatten() for each in net.parameters()]).norm()
    assert results.metrics.value[0] == pytest.approx(float(expected), rel=1e-4)


def test_an_aggregator_does_not_clip_by_running_statistics(program):
    @starling.aggregator("clipped")
    def clipped(vectors, weights):
        return starling.mean([clip(vector, 0.5) for vector in vectors], weights)

    x, y = 30 * torch.rand(60, 8), torch.arange(60) % 3
    config = (
        FEDERATED | EXACT | {"model": normalized_net(), "data": {"train": (x, y), "test": (x, y)}}
    )
    config |= {"train": {"lr": 0.01}, "output": {"models": True}}
    expected = run(config).state_dict()
    results = run(config | {"strategy": {"name": "fedavg", "aggregator": "clipped"}})
    torch.testing.assert_close(results.state_dict(), expected)


async def own_model(self, round):
    self.model = round.model
    await self.train(steps=round.steps)
    return self.model


async def by_hand(self, round):
    weights = round.model
    for _ in range(round.steps):
        weights = weights - round.lr * await self.gradient(weights)
    return weights


async def by_an_op(self, round):
    self.model = round.model
    for _ in range(round.steps):
        self.model = descend(self.model, await self.gradient(self.model), round.lr)
    return self.model


async def applied(self, round):
    self.model = round.model
    for _ in range(round.steps):
        self.apply_gradient(await self.gradient(self.model))
    return self.model


@pytest.mark.parametrize("fit", [own_model, by_hand, by_an_op, applied])
def test_every_way_to_train_in_a_client_agrees_and_counts_its_steps(program, fit):
    starling.strategy("mine")(type("Mine", (starling.Client,), {"fit": fit}))
    train = {"lr": 0.1, "batch_size": 5, "schedule": {"name": "cosine", "length": 4}}
    config = (
        FEDERATED | EXACT | {"model": normalized_net(), "train": train, "output": {"models": True}}
    )
    built_in = run(config)
    expected, steps = built_in.state_dict(), built_in.summary.steps[0]
    results = run(config | {"strategy": "mine"})
    torch.testing.assert_close(results.state_dict(), expected)
    assert results.summary.steps[0] == steps


def test_an_argument_does_not_pick_another_step(program):
    @starling.strategy("stale")
    class Stale(starling.Device):
        extra: float = 0.0

        async def on_contact(self, contact):
            await self.train(steps=1, l2=self.extra)
            if (theirs := await contact.swap(self.model)) is not None:
                self.model = starling.mean([self.model, theirs])

    contacts = {
        "kind": "levy-walk",
        "area": ["60m", "60m"],
        "range": "25m",
        "when_busy": "parallel",
    }
    config = (
        FEDERATED | EXACT | {"strategy": {"name": "stale"}, "contacts": contacts, "evaluate": {}}
    )
    config |= {
        "train": {"optimizer": "adamw", "lr": 0.05},
        "devices": {"count": 8, "step_time": "2s"},
    }
    losses = run(
        config | {"stop": {"time": "5min"}, "sweep": {"strategy.extra": [0.0, 1e-300]}}
    ).summary.loss
    assert losses[0] == losses[1]


@pytest.mark.parametrize("server", ["fedavg", "fedavgm", "fedbuff"])
def test_a_group_with_a_client_of_its_own_joins_the_one_server(program, server):
    @starling.strategy("attacker")
    class Attacker(starling.Client):
        async def fit(self, round):
            return round.model - 10 * (await round.train() - round.model)

    @starling.strategy("mixed", base=server)
    class Mixed(starling.Client):
        async def fit(self, round):
            trained = await round.train()
            return round.model - 10 * (trained - round.model) if self.id < 2 else trained

    groups = [{"count": 2, "strategy": "attacker"}, {"count": 4}]
    config = FEDERATED | {"devices": {"count": 6}}
    expected = run(config | {"strategy": {"name": "mixed", "aggregator": "median"}}).summary.loss[0]
    results = run(
        config | {"strategy": {"name": server, "aggregator": "median"}, "devices": groups}
    )
    assert results.summary.loss[0] == expected


@pytest.mark.parametrize(
    ("base", "kind", "hook", "key"),
    [
        ("fedprox", starling.Client, "fit", "mu"),
        ("ditto", starling.Client, "fit", "lambda"),
        ("fedadam", starling.SynchronousServer, "advance", "server_lr"),
    ],
)
def test_a_base_whose_keys_nothing_would_read_is_refused(program, base, kind, hook, key):
    with pytest.raises(starling.ConfigError, match=f"nothing would read {key}"):
        starling.strategy("replaced", base=base)(type("Mine", (kind,), {hook: by_hand}))


class HeadFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 3)
        self.tracked, self.body = nn.BatchNorm1d(8), nn.Linear(8, 4, bias=False)
        self.untracked = nn.BatchNorm1d(4, track_running_stats=False)

    def forward(self, x):
        return self.head(self.untracked(self.body(self.tracked(x).tanh())))


@pytest.mark.parametrize(
    ("strategy", "kept"), [("fedper", {"head"}), ("fedbn", {"tracked", "untracked"})]
)
def test_clients_keep_the_layers_that_the_paper_names(program, strategy, kept):
    net = HeadFirst()
    data = FEDERATED["data"] | {"local_test": 0.25}
    config = FEDERATED | {
        "model": net,
        "data": data,
        "strategy": strategy,
        "output": {"models": True},
    }
    saved = run(config | {"train": {"lr": 0.1, "batch_size": "full"}}).state_dict(device="server")
    unchanged = {
        name.split(".")[0]
        for name, each in net.named_parameters()
        if torch.equal(each, saved[name])
    }
    assert unchanged == kept


@pytest.mark.parametrize(
    "change",
    [
        lambda self: self.met.update({self.id: 1}),
        lambda self: setattr(type(self), "met", {"again": True}),
    ],
)
def test_a_strategy_that_changes_its_class_fails(change, program):
    @starling.strategy("sharing")
    class Sharing(starling.Client):
        met = {}  # noqa: RUF012

        async def fit(self, round):
            change(self)
            return await round.train()

    with pytest.raises(ValueError, match="Sharing.met has changed.* self.met in __init__"):
        starling.run(FEDERATED | {"strategy": "sharing"}, out="out")
    assert list(starling.load("out").summary.status) == ["failed"]
