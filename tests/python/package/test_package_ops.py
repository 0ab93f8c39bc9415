"""Functions of tensors as ops."""

import functools
import json
import math
import random

import cautious
import pytest
import torch
from conftest import tables
from package_worlds import FEDERATED, RING, WALKING, assert_same

import starling

pytestmark = pytest.mark.usefixtures("program")

ONE_ROUND = RING | {"stop": {"rounds": 1}, "output": {"models": True}}


def applied(body, **changes):
    """Has each device set its model to body(device) once. Gives the results and device 2's model."""

    @starling.strategy("applying")
    class Applying(starling.RoundDevice):
        def start_round(self, round):
            self.model = body(self)

    results = starling.run(ONE_ROUND | {"strategy": "applying"}, set=changes)
    return results, flat(results, 2)


def flat(results, device):
    state = results.state_dict(device)
    return torch.cat([state["0.weight"].flatten(), state["0.bias"]])


@pytest.fixture
def start():
    return applied(lambda device: device.model)[1]


OFFSETS = torch.linspace(0, 1, 27)
FUNCTIONS = {
    "numbers as inputs": lambda x, k, share: (x * share).clamp(max=share) + k,
    "an integer as a constant": lambda x, k, share: x * (x.abs() >= x.abs().topk(k).values[-1]),
    "a branch on a number": lambda x, k, share: x * math.exp(share) if share > 0.25 else -x,
    "a keyword of LibTorch's": lambda x, k, share: x.add(x, alpha=share),
    "writes in place": lambda x, k, share: x.mul_(2).add_(x.sum()),
    "writes into a part": lambda x, k, share: (x[:k].zero_(), x)[1],
    "a constant tensor": lambda x, k, share: x + OFFSETS,
    "sizes by data": lambda x, k, share: x - x[x > 0].mean(),
    "gives its input": lambda x, k, share: x,
    "gives booleans": lambda x, k, share: x > 0,
    "calls another op": lambda x, k, share: cautious.nudge(x, -x, limit=share),
}


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_op_gives_what_its_function_does(start, name, batch):
    op = starling.op(FUNCTIONS[name])
    _, result = applied(
        lambda device: op(device.model, device.id + 1, share=device.id / 5),
        **{"runtime.batch": batch},
    )
    torch.testing.assert_close(result, FUNCTIONS[name](start.clone(), 3, 0.4).float())


@pytest.mark.parametrize("batch", [False, True])
def test_an_op_takes_and_gives_numbers_lists_and_slices(start, batch):
    @starling.op
    def measure(models, part):
        return models[0][part].norm(), models[0] + models[1]

    def body(device):
        norm, total = measure([device.model, device.id * device.model], device.tensors["0.bias"])
        device.log_metric("norm", starling.op(lambda n: 2 * n)(norm))
        return starling.op(torch.div)(total, norm)

    results, result = applied(body, **{"runtime.batch": batch})
    torch.testing.assert_close(result, 3 * start / start[24:].norm())
    assert list(results.metrics.value) == pytest.approx(6 * [2 * float(start[24:].norm())])


def test_a_function_is_exported_once_and_gives_the_same_on_every_executor():
    calls = []

    @starling.op
    def scale(x, factor):
        calls.append(1)
        return x * factor

    applied(lambda device: scale(device.model, 1 / (device.id + 1)))
    assert len(calls) == 1
    config = WALKING | {"strategy": "cautious", "runtime": {"dtype": "float64"}}
    serial, threaded = (starling.run(config, threads=threads) for threads in (1, 4))
    assert tables(serial.path) == tables(threaded.path)
    assert_same(serial, starling.run(config, set={"runtime.batch": True}), tolerance=1e-9)
    assert_same(serial, starling.run(config, dry_run=True), tables=["communication"])


def test_random_ops_follow_the_seed_and_differ_between_devices_and_calls():
    noise = starling.op(torch.randn_like)
    wide = {"data.features": 3000}

    def draws(**changes):
        results, _ = applied(lambda d: noise(d.model) + noise(d.model), **wide, **changes)
        return torch.stack([flat(results, device) for device in range(6)])

    first = draws()
    assert first.std() == pytest.approx(2**0.5, rel=0.02)
    assert (first.corrcoef() - torch.eye(6)).abs().max() < 0.05
    assert torch.equal(first, draws()) and not torch.equal(first, draws(seed=1))
    torch.testing.assert_close(first, draws(**{"runtime.batch": True}))


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_an_op_works_in_the_runs_type(dtype):
    _, start = applied(lambda device: device.model, **{"runtime.dtype": dtype})
    _, result = applied(
        lambda d: starling.op(torch.mul)(d.model, 1 / 3), **{"runtime.dtype": dtype}
    )
    assert torch.equal(
        result, (start.double() * (1 / 3)).to(getattr(torch, dtype)).to(result.dtype)
    )


@pytest.mark.parametrize("batch", [False, True])
def test_a_transform_changes_each_gradient(batch):
    @starling.op
    def decayed(weights, gradient, l2):
        return gradient + l2 * weights

    @starling.strategy("decaying")
    class Decaying(starling.Client):
        async def fit(self, round):
            return await round.train(transform=functools.partial(decayed, l2=0.3))

    config = FEDERATED | {"runtime": {"dtype": "float64", "batch": batch}}
    own = starling.run(config | {"strategy": "decaying"})
    assert_same(own, starling.run(config, set={"train.l2": 0.3}), tolerance=1e-9)


def test_an_op_that_gives_nan_makes_its_run_diverge():
    with pytest.raises(starling.ConfigError, match="no saved models"):
        applied(lambda device: starling.op(torch.log)(device.model))
    assert "its op log gave infinity or NaN" in starling.load("results/study").summary.error[0]


REFUSED = {
    "expected starling.Weights, but got a Tensor of the shape .3.": lambda x: x[:3],
    "draws from random": lambda x: x * random.random(),
    "randperm": lambda x: x[torch.randperm(27)],
    "data-dependent": lambda x: x if x.sum() > 0 else -x,
    "broadcast": lambda x: x + torch.ones(5),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_function_that_cannot_be_an_op_says_why(cause):
    with pytest.raises(Exception, match=cause) as caught:
        applied(lambda device: starling.op(REFUSED[cause])(device.model))
    assert "It was raised by device" in caught.value.__notes__[-1]


def test_a_run_with_ops_goes_on_from_where_a_shorter_one_ended():
    config = WALKING | {"strategy": "cautious"}
    starling.run(config, set={"stop.time": "2min"}, out="out")
    longer = starling.run(config, out="out", resume=True)
    manifest = longer.path / "runs" / longer.summary.run[0] / "manifest.json"
    assert json.loads(manifest.read_text())["resumed"]
    assert tables(longer.path) == tables(starling.run(config).path)


def test_an_op_follows_what_it_reads_besides_its_arguments():
    settings = {"scale": 0}

    def scaled(number):
        return number * settings["scale"]

    @starling.strategy("changing")
    class Changing(starling.Client):
        def __init__(self):
            self.offset = torch.zeros(())
            self.measure = starling.op(lambda w: scaled((0 * w + 1).mean()) + self.offset)

        async def fit(self, round):
            settings["scale"] = 10 * round.number
            self.offset += 1
            self.log_metric("seen", self.measure(round.model))
            return round.model

    config = FEDERATED | {"strategy": "changing", "devices": {"count": 1}, "stop": {"rounds": 3}}
    assert starling.run(config).metrics.value.tolist() == pytest.approx([1, 12, 23])
