"""A config's model as an nn.Module."""

import copy
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from exporting import largest_gap, loss_of
from package_worlds import FEDERATED, assert_same
from torch import nn
from user_modules import MODULES, examples

import starling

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
    starling.export(module, BATCH, "model.pt2")
    config = IMAGES | {"runtime": {"batch": batch}}
    program("run", program.config(**config | {"model": {"name": "exported", "path": "model.pt2"}}))
    assert_same(starling.run(config | {"model": module}), starling.load("results/test"))


def test_a_second_run_and_another_seed_neither_export_nor_check(monkeypatch):
    script = f"""
import sys, torch, starling
def make():
    return torch.nn.Sequential(torch.nn.Linear(8, 5), torch.nn.GELU(), torch.nn.Linear(5, 3))
if sys.argv[2] == "cached":
    starling.check({FEDERATED!r} | {{"model": make, "seed": 5}})
starling.run({FEDERATED!r} | {{"model": make, "seed": int(sys.argv[1])}}, out=sys.argv[2])
print("torch._dynamo" in sys.modules, "pandas" in sys.modules)
"""

    def run(seed, out):
        command = [sys.executable, "-B", "-c", script, str(seed), out]
        return subprocess.check_output(command, text=True).split()

    monkeypatch.setenv("STARLING_CACHE", "cache")
    assert run(0, "first")[0] == "True"
    assert run(1, "cached") == ["False", "False"]

    def make():
        return nn.Sequential(nn.Linear(8, 5), nn.GELU(), nn.Linear(5, 3))

    monkeypatch.setenv("STARLING_CACHE", "another cache")
    exported = starling.run(FEDERATED | {"model": make, "seed": 1})
    assert exported.accuracy.loss.equals(starling.load("cached").accuracy.loss)


GAIN = 1.0


def test_the_cache_misses_whenever_the_module_would_compute_something_else(monkeypatch):
    monkeypatch.setenv("STARLING_CACHE", "cache")
    x, y = torch.randn(12, 4), torch.arange(12) % 3
    module = nn.Sequential(nn.Linear(4, 3), nn.LeakyReLU(0.1), Tail(lambda z: z * GAIN))
    module.register_buffer("shift", torch.ones(3), persistent=False)
    module.register_forward_hook(lambda self, _, z: z + self.shift)
    for change in (
        lambda: None,
        lambda: module[0].weight.data.mul_(2),
        lambda: setattr(module[1], "negative_slope", 0.7),
        lambda: module.shift[0].add_(1),
        lambda: monkeypatch.setitem(globals(), "GAIN", 3.0),
        lambda: monkeypatch.setattr(nn.LeakyReLU, "forward", lambda _, z: z.sin()),
    ):
        change()
        assert first_loss(module, x, y) == F.cross_entropy(module(x), y).item()
    for entry in Path("cache/modules").iterdir():
        entry.write_bytes(entry.read_bytes().replace(b"0.7", b"0.9").replace(b"sin", b"cos"))
    assert first_loss(module, x, y) == F.cross_entropy(module(x), y).item()


class Tail(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def first_loss(model, x, y, **keys):
    data = {"train": (x, y), "test": (x, y)}
    results = starling.run(FIVE_STEPS | {"model": model, "data": data} | keys, report=False)
    return pytest.approx(results.accuracy.loss[0], rel=1e-5)


@pytest.mark.parametrize(
    ("outputs", "tail"),
    [
        (3, lambda z: z.softmax(1).clamp(1e-7, 1).view(-1, 3)),
        (3, lambda z: z.exp() / z.exp().sum(1, keepdim=True)),
        (3, lambda z: z if torch.is_grad_enabled() else z.softmax(1).float()),
        (1, lambda z: z.sigmoid()[:, -1]),
        (1, lambda z: (1 + (z / 2).tanh()) / 2),
    ],
)
def test_probabilities_are_known_by_their_values(outputs, tail):
    x, y = torch.randn(12, 4), torch.arange(12) % max(outputs, 2)
    layer = nn.Linear(4, outputs)
    logits = layer(x) if outputs > 1 else F.pad(layer(x), (1, 0))
    assert first_loss(nn.Sequential(layer, Tail(tail)), x, y) == F.cross_entropy(logits, y).item()


def test_logits_that_start_between_0_and_1_stay_logits():
    x, y = torch.rand(12, 4), torch.arange(12) % 2
    module = nn.Sequential(nn.Linear(4, 1), Tail(lambda z: z / 10 + 0.5))
    right = F.binary_cross_entropy_with_logits(module(x)[:, 0], y.float())
    assert first_loss(module, x, y) == right.item()


def test_a_module_gets_pixels_as_it_expects_them():
    x, y = torch.randint(256, (12, 1, 4, 4), dtype=torch.uint8), torch.arange(12) % 3
    layers = nn.Sequential(nn.Flatten(), nn.Linear(16, 3))
    assert first_loss(layers, x, y) == F.cross_entropy(layers(x / 255), y).item()
    for scale in (lambda x: x.float() / 255, lambda x: (x - 123.7) / 58.4):
        module = nn.Sequential(Tail(scale), layers)
        assert first_loss(module, x, y) == F.cross_entropy(module(x), y).item()
    module = nn.Sequential(Tail(torch.Tensor.float), layers)
    with pytest.raises(starling.ConfigError, match="as they are, and also divided by 255"):
        first_loss(module, x, y)
    for example in (x, x / 255):
        right = F.cross_entropy(module(example), y).item()
        assert first_loss({"name": module, "example": example}, x, y) == right


def test_outputs_that_no_task_reads_may_be_anything():
    x, y = torch.randn(12, 4), torch.arange(12) % 3
    layer = nn.Linear(4, 3)
    module = nn.Sequential(layer, Tail(lambda z: {"cache": object(), "twice": 2 * z, "logits": z}))
    assert first_loss(module, x, y) == F.cross_entropy(layer(x), y).item()


def test_random_layers_pass_the_check():
    noisy = [
        *(nn.Dropout(0.3), nn.AlphaDropout(0.2), nn.Dropout1d(0.5)),
        Tail(lambda z: z + torch.randn_like(z) * torch.rand(z.shape)),
        Tail(lambda z: z * torch.empty_like(z).bernoulli_(0.8) + torch.empty_like(z).normal_(1, 2)),
        Tail(
            lambda z: z * torch.bernoulli(z.detach().sigmoid()) * torch.empty_like(z).uniform_(1, 2)
        ),
        nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
    ]
    module = nn.Sequential(nn.Linear(4, 4), *noisy, nn.Flatten(), nn.Linear(8, 3))
    starling.export(module, torch.zeros(1, 2, 4), "model.pt2")
    assert Path("model.pt2").exists()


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


IN_PYTHON = {
    "backward pass of its own, ReversalBackward": lambda: Plain(lambda self, x: Reversal.apply(x)),
    "draws from random": lambda: Plain(lambda self, x: x * random.random()),
    "torch.export cannot turn": lambda: Plain(lambda self, x: x if x.sum() > 0 else -x),
}


@pytest.mark.parametrize("cause", IN_PYTHON)
def test_a_module_that_no_graph_holds_runs_in_python_and_cannot_be_exported(cause):
    config = IMAGES | {"model": IN_PYTHON[cause]()}
    results = starling.run(config, profile=True, threads=1)
    assert cause in next(results.path.glob("runs/*/profile.json")).read_text()
    assert results.accuracy.equals(starling.run(config, threads=3).accuracy)
    with pytest.raises(starling.ConfigError, match=cause):
        starling.export(config["model"], torch.rand(4, 1, 8, 8), "model.pt2")


REFUSED = {
    "hook on a gradient": hooked,
    r"does not take this data. On a batch of the shape \[3, 1, 8, 8\]": lambda: nn.Linear(5, 3),
    "must give 3 logits": lambda: nn.Linear(64, 7),
    "do not add up to 1 over the classes": lambda: Plain(lambda self, x: x.sigmoid()),
    "aux and main, and either could be": lambda: Plain(lambda self, x: {"aux": x, "main": 2 * x}),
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


def test_large_products_give_what_libtorchs_do():
    class Wide(nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.first, self.frozen = nn.Linear(1, 256), nn.Linear(256, 256).requires_grad_(False)
            self.second, self.out = nn.Linear(256, 256), nn.Linear(256, 3)
            self.matrix, self.bias = (
                nn.Parameter(torch.randn(256, 256) / 16),
                nn.Parameter(torch.zeros(256)),
            )

        def forward(self, x):
            rows = self.second(self.frozen(self.first(x.flatten(1)[..., None]).tanh())).tanh()
            mixed = torch.addmm(self.bias, rows.flatten(0, 1), self.matrix)
            return self.out(mixed.view(rows.shape).mean(1))

    config = IMAGES | {"model": Wide(), "output": {"models": True}, "stop": {"rounds": 1}}
    tuned, plain = (
        starling.run(config, set={"runtime.kernels": kernels}).state_dict(device="server")
        for kernels in ("tuned", "library")
    )
    torch.testing.assert_close(tuned, plain, rtol=0, atol=2e-6)
    start = Wide().state_dict()
    assert all(
        (tuned[name] - start[name]).abs().max() > 5e-5 for name in start if "frozen" not in name
    )
