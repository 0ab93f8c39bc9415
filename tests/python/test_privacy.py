"""Per-example gradients are those of Opacus, and of a plain loop where Opacus has no rule."""

import copy
import importlib

import pytest
import torch
from conftest import packages
from exporting import export, largest_gap, loss_of, prepare
from safetensors.torch import load_file
from torch import nn

COUNT = 12


@pytest.fixture
def opacus(monkeypatch):
    monkeypatch.syspath_prepend(packages())
    return importlib.import_module("opacus")


def private_step(starling, keys, clip):
    """One step at rate 1 on all the examples, without noise."""
    starling.run(
        **keys,
        train={"lr": 1, "batch_size": "full"},
        privacy={"level": "example", "clip": clip, "noise": 0},
        runtime={"dtype": "float64"},
        network={"precision": "float64"},
    )
    return load_file(starling.saved("server"))


def strided_cnn():
    """It runs on the tuned kernels."""
    return nn.Sequential(
        *(nn.Conv2d(3, 6, 4, stride=2, padding=2), nn.Tanh(), nn.MaxPool2d(2, 1)),
        *(nn.Conv2d(6, 5, 2, bias=False), nn.ReLU(), nn.AvgPool2d(2, 1)),
        *(nn.Flatten(), nn.Linear(20, 7, bias=False), nn.Tanh(), nn.Linear(7, 3)),
    )


def normalized_cnn():
    """It runs under vmap."""
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4), nn.GELU(), nn.Flatten()),
        *(nn.Linear(144, 9), nn.LayerNorm(9), nn.Linear(9, 3)),
    )


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("make", [strided_cnn, normalized_cnn])
def test_a_step_is_that_of_opacus(starling, tmp_path, opacus, make):
    _, x, y, keys = prepare(tmp_path, "cnn", COUNT)
    module = make()
    export(module, (x[:2],), tmp_path / "model.pt2")
    wrapped = opacus.GradSampleModule(module.double())
    loss_of(wrapped, "classification", x.double(), y).backward()
    gradients = torch.cat([each.grad_sample.flatten(1) for each in module.parameters()], 1)
    clip = gradients.norm(dim=1).median().item()
    opacus.optimizers.DPOptimizer(
        torch.optim.SGD(module.parameters(), lr=1),
        noise_multiplier=0,
        max_grad_norm=clip,
        expected_batch_size=COUNT,
    ).step()
    # Opacus adds 1e-6 to each norm before it divides.
    assert largest_gap(module.state_dict(), private_step(starling, keys, clip)) < 1e-6


@pytest.mark.parametrize("name", ["gru", "lora", "gpt", "tabular", "quantile"])
def test_each_example_is_a_minibatch_of_its_own(starling, tmp_path, name):
    module, x, y, keys = prepare(tmp_path, name, COUNT)
    module, expected = module.double(), copy.deepcopy(module).double()
    x, y = (each.double() if each.is_floating_point() else each for each in (x, y))
    for features, target in zip(x.split(1), y.split(1), strict=True):
        module.zero_grad()
        loss_of(module, keys["task"], features, target).backward()
        norm = torch.cat([p.grad.flatten() for p in module.parameters() if p.requires_grad]).norm()
        for moved, own in zip(expected.parameters(), module.parameters(), strict=True):
            if own.requires_grad:
                moved.data -= own.grad * min(1, 0.5 / norm) / COUNT
    assert largest_gap(private_step(starling, keys, 0.5), expected.state_dict()) < 1e-9
