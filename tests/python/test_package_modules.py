"""A config's model as an nn.Module."""

import copy
import random
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from exporting import largest_gap, loss_of
from package_worlds import FEDERATED, assert_same
from torch import nn
from user_modules import MODULES, examples

import starling
from starling._recording import record_plain_module

pytestmark = pytest.mark.usefixtures("program")

VISION = ("resnet", "mobilenet", "vit")
FIVE_STEPS = {
    "strategy": "fedavg",
    "devices": {"count": 1},
    "train": {"lr": 0.05, "batch_size": "full", "epochs": 5},
    "stop": {"rounds": 1},
    "output": {"models": True},
}


@pytest.mark.parametrize("name", [name for name in MODULES if not name.startswith(VISION)])
def test_five_steps_end_where_pytorchs_do_and_leave_the_module_alone(name):
    make, kind = MODULES[name]
    task = kind.split()[1]
    torch.manual_seed(0)
    module, (x, y) = make(0.0), examples(kind, 24)
    before, modes = copy.deepcopy(module.state_dict()), [part.training for part in module.modules()]
    data = {"train": (x, y), "test": (x, y)}
    results = starling.run(FIVE_STEPS | {"task": task, "model": module, "data": data})
    assert largest_gap(before, module.state_dict()) == 0
    assert modes == [part.training for part in module.modules()]

    trained = copy.deepcopy(module)
    trained.load_state_dict(results.state_dict(device="server"), strict=True)
    optimizer = torch.optim.SGD(module.parameters(), lr=0.05)
    for _ in range(5):
        optimizer.zero_grad()
        loss_of(module, task, x, y).backward()
        optimizer.step()
    assert (
        largest_gap(trained.state_dict(), module.state_dict())
        < 1e-4
        < largest_gap(before, module.state_dict())
    )


class Plain(nn.Module):
    def __init__(self, last=lambda self, x: x):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.hidden, self.out = nn.Linear(64, 8), nn.Linear(8, 3)
        self.twin = nn.Linear(8, 8)
        self.tied = nn.Linear(8, 8)
        self.tied.weight = self.twin.weight
        self.hidden.bias.requires_grad = False
        self.last = last

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.norm(self.conv(x)), inplace=True), 2)
        x = F.dropout(self.hidden(x.view(x.size(0), -1)).tanh(), 0.3, self.training)
        x = x + self.tied(self.twin(x)) * (0.5 if self.training else 0.25)
        return self.last(self, self.out(x))


IMAGES = FEDERATED | {"data": FEDERATED["data"] | {"features": [1, 8, 8]}}
BATCH = torch.zeros(1, 1, 8, 8)


@pytest.mark.parametrize("batch", [False, True])
def test_a_plain_module_gives_the_very_numbers_of_its_exported_file(program, batch):
    module = Plain(lambda self, x: F.log_softmax(x, dim=1))
    assert record_plain_module(copy.deepcopy(module), (BATCH,))
    starling.export(module, BATCH, "model.pt2")
    config = IMAGES | {"runtime": {"batch": batch}}
    program("run", program.config(**config | {"model": {"name": "exported", "path": "model.pt2"}}))
    assert_same(starling.run(config | {"model": module}), starling.load("results/test"))


def without_gradient(self, x):
    with torch.no_grad():
        twice = x + x
    return x + twice


@pytest.mark.parametrize(
    "last",
    [
        without_gradient,
        lambda self, x: x + x.detach(),
        lambda self, x: x + x.data,
        lambda self, x: x * (1 / x.size(0)),
        lambda self, x: x * x.size(0),
        lambda self, x: x * x.sum().item(),
        lambda self, x: x * x.tolist()[0][0],
        lambda self, x: x + torch.ones(3),
        lambda self, x: x * 2 if x.size(0) > 6 else x,
        lambda self, x: (setattr(self.norm, "running_mean", self.norm.running_mean * 0.5), x)[1],
    ],
)
def test_any_other_module_is_left_to_torch_export(last):
    assert record_plain_module(Plain(last), (BATCH,)) is None


def test_a_plain_module_needs_neither_dynamo_nor_pandas():
    script = (
        f"import sys, torch, starling; starling.run({FEDERATED!r} | {{'model': torch.nn.Linear(8, 3)}});"
        "sys.exit('torch._dynamo' in sys.modules or 'pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-B", "-c", script], check=True)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.out = nn.GRU(8, 5, batch_first=True), nn.Linear(5, 3)

    def forward(self, x):
        return self.out(self.gru(x)[0][:, -1])


@pytest.mark.parametrize(
    "make", [Plain, Recurrent, lambda: nn.Linear(64, 3), lambda: nn.Linear(64, 3).double().eval()]
)
def test_a_module_gets_named_data_in_the_shape_that_it_takes(make):
    losses = starling.run(IMAGES | {"model": make()}).accuracy.loss
    assert losses.iloc[-1] < losses.iloc[0]


def test_modules_can_be_swept_and_frozen_and_never_replace_a_built_in_model():
    logistic = type("Logistic", (nn.Sequential,), {})
    wide, narrow = (logistic(nn.Linear(8, units), nn.Linear(units, 3)) for units in (9, 2))
    models = [wide, narrow, {"name": wide, "freeze": ["0.*"]}, "logistic"]
    summary = starling.run(FEDERATED | {"sweep": {"model": models}}).summary
    assert list(summary.model[[0, 1, 3]]) == ["module Logistic", "module Logistic (2)", "logistic"]
    assert list(summary.payload_bytes / (4 * 2 * 6 * 4)) == [111, 27, 30, 27]


@pytest.mark.parametrize("make", [Plain, Recurrent])
def test_resuming_knows_the_same_module_from_one_with_other_weights(make):
    module = make()
    first = starling.run(IMAGES | {"model": module}, out="out").summary
    again = starling.run(IMAGES | {"model": copy.deepcopy(module)}, out="out", resume=True)
    assert first.equals(again.summary)
    with pytest.raises(starling.ConfigError, match=f"has changed, one of: module {make.__name__}"):
        starling.run(IMAGES | {"model": make()}, out="out", resume=True)


class Reversal(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: -gradient)


def hooked():
    module = Plain()
    module.out.weight.register_hook(lambda gradient: 2 * gradient)
    return module


REFUSED = {
    "backward pass of its own, ReversalBackward": lambda: Plain(lambda self, x: Reversal.apply(x)),
    "draws from random": lambda: Plain(lambda self, x: x * random.random()),
    "hook on a gradient": hooked,
    "torch.export cannot turn module Plain": lambda: Plain(
        lambda self, x: x if x.sum() > 0 else -x
    ),
    r"does not take this data. On a batch of the shape \[3, 1, 8, 8\]": lambda: nn.Linear(5, 3),
    "must give 3 logits": lambda: nn.Linear(64, 7),
    "lazy layers": lambda: nn.LazyLinear(3),
    "must return an nn.Module, but returns type": lambda: lambda: Plain,
    "module Linear is called without arguments .* raises TypeError": lambda: nn.Linear,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_module_that_would_train_wrongly_is_refused(cause):
    with pytest.raises(starling.ConfigError, match=cause):
        starling.check(IMAGES | {"model": REFUSED[cause]()})


def test_targets_that_could_broadcast_need_an_example():
    class Absolute(nn.Linear):
        def forward(self, x, y):
            return (super().forward(x)[:, 0] - y).square().mean()

    config = FEDERATED | {"task": "custom", "data": "diabetes", "train": {"lr": 1e-7}}
    with pytest.raises(starling.ConfigError, match="its loss differs"):
        starling.check(config | {"model": Absolute(10, 1)})
    example = (torch.zeros(2, 10), torch.zeros(2))
    assert "valid" in starling.check(
        config | {"model": {"name": Absolute(10, 1), "example": example}}
    )
