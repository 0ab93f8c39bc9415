"""One small world in float64, and a plain loop that its clients can be held against."""

import baseline_loops as loops
from baseline_loops import CLIENTS, ROUNDS, TEST, flat, network

import starling

TRAIN = {"lr": loops.LR, "momentum": loops.MOMENTUM, "l2": loops.L2, "batch_size": 8, "epochs": 2}
BATCHES = {"batch_size": 8, "epochs": 2}
WORLD = {
    "model": network(),
    "data": {"train": CLIENTS, "test": TEST},
    "devices": {"count": len(CLIENTS)},
    "train": TRAIN,
    "runtime": {"dtype": "float64"},
    "network": {"precision": "float64"},
    "stop": {"rounds": ROUNDS},
    "output": {"models": True},
}
SEEN = {}


@starling.strategy("note-batches")
class NoteBatches(starling.EagerClient):
    def fit(self, net, batches, round):
        SEEN[round.number, self.id] = list(batches)


def run(strategy, options=None, **changes):
    return starling.run(WORLD | {"strategy": strategy} | changes, report=False, **options or {})


def minibatches(**changes):
    """Every strategy's clients get the same ones."""
    run("note-batches", **{"train": BATCHES} | changes)
    return [[SEEN[number, k] for k in range(len(CLIENTS))] for number in range(ROUNDS)]


def assert_agrees(state, expected, start=None):
    gaps = [(state[name] - each).abs().max() for name, each in expected.state_dict().items()]
    assert max(gaps) < 1e-9
    assert (flat(expected) - flat(start or network())).abs().max() > 0.02


def assert_trains_on(results, loss):
    """`loss` takes a client's model, a minibatch, and the model that the round began with."""

    def train(server, _, batches):
        return loops.trained(server, batches, lambda net, x, y: loss(net, x, y, server))

    assert_agrees(results.state_dict(device="server"), loops.averaged(minibatches(), train))


def profile_of(results):
    return next(results.path.glob("runs/*/profile.json")).read_text()
