"""What runs in Python: an eager client's loop, and a Dataset's random transform."""

import copy
import os
import random
import subprocess
import sys

import baseline_loops as loops
import numpy as np
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from baseline_loops import CLIENTS, network
from own_steps import BATCHES, assert_agrees, minibatches, profile_of, run
from package_worlds import DATA, FEDERATED, assert_same
from torch import nn

import starling

pytestmark = pytest.mark.usefixtures("program")


@starling.strategy("plain-pytorch")
class Plain(starling.EagerClient):
    def fit(self, net, batches, round):
        loops.steps(net, torch.optim.SGD(net.parameters(), round.lr), batches)


def normed():
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Linear(8, 7), nn.BatchNorm1d(7), nn.ReLU(), nn.Linear(7, 3), nn.LogSoftmax(1)
    )
    net[0].bias.requires_grad = False
    return net


@pytest.mark.parametrize(
    "model",
    [
        "2nn",
        {"name": "layers", "layers": [{"dense": 5}, "batch_norm", "relu"]},
        normed,
        {"name": normed, "freeze": ["1.*"]},
    ],
)
def test_a_plain_loop_gives_fedavgs_weights_times_and_bytes(model):
    config = FEDERATED | {
        "model": model,
        "runtime": {"dtype": "float64"},
        "network": {"precision": "float64", "bandwidth": "1Mbps"},
    }
    config["train"] = {"lr": 0.1, "batch_size": 7, "epochs": 2}
    eager, usual = (
        starling.run(config | {"strategy": name}, report=False)
        for name in ("plain-pytorch", "fedavg")
    )
    assert_same(eager, usual, tolerance=1e-7)
    assert eager.summary["flops"][0] == usual.summary["flops"][0]


def test_a_client_keeps_its_optimizer_and_a_copy_of_its_model():
    @starling.strategy("eager-moon")
    class Moon(starling.EagerClient):
        mu: float = 1.0

        def __init__(self):
            self.last = self.optimizer = None

        def fit(self, net, batches, round):
            others = [start := copy.deepcopy(net), self.last or start]
            self.optimizer = self.optimizer or torch.optim.Adam(net.parameters(), round.lr)

            def loss(net, x, y):
                likeness = [
                    F.cosine_similarity(net.encoder(x), each.encoder(x).detach()) for each in others
                ]
                return (
                    loops.plain(net, x, y)
                    - self.mu * (2 * torch.stack(likeness)).log_softmax(0)[0].mean()
                )

            self.last = copy.deepcopy(loops.steps(net, self.optimizer, batches, loss))

    eager = run({"name": "eager-moon", "mu": 3}, train=BATCHES | {"lr": 0.01})
    usual = run(
        {"name": "moon", "mu": 3},
        train=BATCHES | {"lr": 0.01, "optimizer": "adam", "keep_optimizer": True},
    )
    (expected := network()).load_state_dict(usual.state_dict(device="server"))
    assert_agrees(eager.state_dict(device="server"), expected)


@starling.strategy("noisy")
class Noisy(starling.EagerClient):
    rounds: int = 0

    def fit(self, net, batches, round):
        self.rounds += 1
        optimizer = torch.optim.SGD(net.parameters(), round.lr / self.rounds)
        scale = random.random() + np.random.rand()
        loops.steps(net, optimizer, ((x + scale * torch.randn_like(x), y) for x, y in batches))


def test_it_repeats_on_any_threads_and_goes_on_from_a_shorter_run():
    config = FEDERATED | {
        "strategy": "noisy",
        "model": {"name": "layers", "layers": [{"dense": 5}, {"dropout": 0.3}]},
    }
    before = torch.get_rng_state()
    whole = starling.run(config, threads=1, report=False)
    assert torch.equal(before, torch.get_rng_state())
    assert_same(whole, starling.run(config, threads=4, report=False))
    starling.run(config | {"stop": {"rounds": 2}}, out="extended", report=False)
    assert_same(whole, starling.run(config, out="extended", resume=True, report=False))
    assert (
        not starling.run(config | {"seed": 7}, report=False)
        .accuracy["loss"]
        .equals(whole.accuracy["loss"])
    )


def test_it_pays_for_what_it_computes():
    @starling.strategy("twice-on-half")
    class TwiceOnHalf(starling.EagerClient):
        def fit(self, net, batches, round):
            x, y = next(batches)
            loops.steps(net, torch.optim.SGD(net.parameters(), round.lr), [(x, y)] * 3)

    keys = {"devices": {"count": 3, "step_time": "1s"}, "stop": {"rounds": 1}}
    eager = run("twice-on-half", {"profile": True}, train=BATCHES, **keys)
    usual = run("fedavg", train={"batch_size": 8, "steps": 1}, **keys)
    assert eager.summary["flops"][0] == 3 * usual.summary["flops"][0]
    assert eager.summary["time_s"][0] == 3
    assert "a loop in Python" in profile_of(eager)


def misbehaving(act):
    @starling.strategy("misbehaving")
    class Misbehaving(starling.EagerClient):
        def fit(self, net, batches, round):
            return act(self, net, batches)

    return "misbehaving"


@pytest.mark.parametrize(
    ("act", "error", "words"),
    [
        (lambda self, net, batches: {}["key"], KeyError, "key"),
        (
            lambda self, net, batches: [list(batches) for _ in range(2)],
            ValueError,
            "set train.epochs",
        ),
        (lambda self, net, batches: net.state_dict(), TypeError, "return nothing"),
        (lambda self, net, batches: setattr(self, "own", lambda: 0), TypeError, "by pickle"),
        (
            lambda self, net, batches: setattr(net, "head", nn.Linear(5, 2)),
            ValueError,
            "must still have head.weight",
        ),
        (lambda self, net, batches: net.base.bias.add_(1) is None or None, ValueError, "frozen"),
    ],
)
def test_a_mistake_in_fit_reaches_the_caller(act, error, words):
    with pytest.raises(error, match=words):
        run(misbehaving(act), model=loops.Adapted(), train=BATCHES)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"train": BATCHES | {"momentum": 0.5}}, "its own loss and optimizer"),
        ({"privacy": {"level": "example", "clip": 1, "noise": 1}}, "cannot clip"),
    ],
)
def test_what_its_loop_would_ignore_is_refused(changes, words):
    with pytest.raises(starling.ConfigError, match=words):
        run("plain-pytorch", **{"train": BATCHES} | changes)


def test_pdb_stops_in_fit(tmp_path):
    (tmp_path / "debugged.py").write_text(f"""
import starling

@starling.strategy("debugged")
class Debugged(starling.EagerClient):
    def fit(self, net, batches, round):
        x, y = next(batches)
        breakpoint()
        logits = net(x)
        logits.sum().backward()

starling.run({{"data": {DATA}, "model": "logistic", "devices": {{"count": 1}}, "strategy": "debugged", "stop": {{"rounds": 1}}}})
print("ended")
""")
    typed = "next\nnext\np 'shape', tuple(logits.shape)\ncontinue\n"
    done = subprocess.run(
        [sys.executable, "debugged.py"],
        input=typed,
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    assert "('shape', (32, 3))" in done.stdout
    assert done.stdout.endswith("ended\n")


class Jittered(torch.utils.data.Dataset):
    def __init__(self, x, y, jitter):
        self.x, self.y, self.jitter = x, y, jitter

    def __len__(self):
        return len(self.y)

    def __getitem__(self, index):
        return self.jitter(self.x[index]), self.y[index]


def test_a_random_transform_is_drawn_again_for_every_minibatch():
    def flipped(x):
        return (x if random.random() < 0.5 else -x).float()

    data = {"train": [Jittered(*own, flipped) for own in CLIENTS], "test": loops.TEST}
    drawn, fixed = minibatches(data=data), minibatches()
    signs = []
    for (x, y), (plain_x, plain_y) in zip(
        *[sum(sum(each, []), []) for each in (drawn, fixed)], strict=True
    ):
        assert torch.equal(y, plain_y)
        assert torch.equal(x.abs(), plain_x.abs())
        signs += [
            (row.tolist()[0], bool(own[0] == row[0])) for own, row in zip(x, plain_x, strict=True)
        ]
    assert len(set(signs)) > 1.8 * sum(loops.COUNTS)
    expected = loops.averaged(drawn, lambda server, _, batches: loops.trained(server, batches))
    for threads in (1, 3):
        results = run("fedavg", {"threads": threads, "profile": True}, data=data)
        assert_agrees(results.state_dict(device="server"), expected)
    assert "other examples each time" in profile_of(results)


def test_pictures_that_are_drawn_again_keep_their_channels_and_scale():
    from PIL import Image

    pixels = np.random.default_rng(0).integers(0, 256, (12, 6, 5, 3), np.uint8)

    def mirrored(array):
        return Image.fromarray(array[:, ::-1] if random.random() < 0.5 else array)

    labels = list(range(4)) * 3
    data = {
        "train": [Jittered(pixels[k::3], labels[k::3], mirrored) for k in range(3)],
        "test": Jittered(pixels, labels, Image.fromarray),
    }
    originals = torch.tensor(pixels).permute(0, 3, 1, 2) / 255
    for x, _ in minibatches(data=data, model=nn.Sequential(nn.Conv2d(3, 4, (6, 5)), nn.Flatten()))[
        0
    ][0]:
        gaps = (x[:, None] - torch.cat([originals, originals.flip(3)])).flatten(2).abs().amax(2)
        assert gaps.amin(1).max() < 1e-6


WORLD_CHOICES = {
    "model": ["logistic", "2nn", normed],
    "strategy.uplink": [None, "float32", {"name": "random-k", "share": 0.5}],
    "strategy.clients_per_round": [2, 6],
    "strategy.aggregator": ["mean", "median"],
    "strategy.deadline": [None, "10min"],
    "network.loss": [0, 0.1],
    "availability": [None, {"kind": "on-off", "mean_on": "20s", "mean_off": "2s"}],
    "faults": [None, {"kind": "flip-labels", "share": 0.3}],
    "data.partition": ["iid", {"kind": "dirichlet", "min_examples": 2}],
    "train.batch_size": [5, "full"],
    "train.schedule": [None, {"name": "cosine", "length": 4}],
    "train.drop_last": [True, None],
    "runtime.batch": [False, True],
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("STARLING_EAGER_WORLDS", 6))))
def test_a_plain_loop_matches_fedavg_in_a_seeded_world(seed):
    draw = random.Random(seed)
    world = {key: draw.choice(options) for key, options in WORLD_CHOICES.items()}
    world |= {"seed": seed, "runtime.dtype": "float64", "network.precision": "float64"}
    if world["train.batch_size"] == "full":
        del world["train.drop_last"]

    def run_as(name, **options):
        return starling.run(
            FEDERATED | {"strategy": {"name": name}}, set=world, report=False, **options
        )

    eager = run_as("plain-pytorch", threads=1)
    assert eager.summary["steps"][0] > 0
    assert_same(eager, run_as("fedavg"), tolerance=1e-6)
    assert_same(eager, run_as("plain-pytorch", threads=3), tolerance=1e-12)


def test_a_dataset_with_a_generator_of_its_own_is_refused():
    own = np.random.default_rng(0)
    with pytest.raises(starling.ConfigError, match="a generator of its own"):
        run("fedavg", data={"train": Jittered(*loops.TEST, lambda x: x + own.normal())})
