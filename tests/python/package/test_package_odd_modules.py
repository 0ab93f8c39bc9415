"""A module that is accepted trains and scores as in a plain PyTorch loop, on every path.

STARLING_MODULES is a count of seeds, or FIRST-LAST. With it, each block is also tried alone.
"""

import os
import re

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from odd_modules import BLOCKS, MAY_BE_REFUSED, STEMS, drawn_parts, examples_for, odd_module

import starling

pytestmark = [pytest.mark.usefixtures("program"), pytest.mark.filterwarnings("ignore")]

LR, STEPS, CLIP, LENGTHS = 0.1, 3, 0.5, (5, 8, 8)
PATHS = {
    "serial": {},
    "batched": {"runtime": {"batch": True}},
    "private": {"privacy": {"level": "example", "clip": CLIP, "noise": 0}},
}
# These run eagerly, and make float32 numbers whatever the type of their weights.
ONLY_IN_FLOAT32 = {"seed in forward", "autocast", "cancelled in float64"}
ASKED = os.environ.get("STARLING_MODULES", "")
FIRST, _, LAST = ASKED.rpartition("-")
SEEDS = range(int(FIRST or 0), int(LAST or 4) + bool(FIRST))


def gradients(module, x, y):
    module.zero_grad()
    F.cross_entropy(module(x.clone()), y).backward()
    return {each: each.grad.to_dense() for each in module.parameters() if each.grad is not None}


def clipped_gradients(module, x, y):
    mean = {}
    for row in range(len(x)):
        own = gradients(module, x[row : row + 1], y[row : row + 1])
        length = sum(each.square().sum() for each in own.values()).sqrt()
        for parameter, each in own.items():
            mean[parameter] = mean.get(parameter, 0) + each / max(length / CLIP, 1) / len(x)
    return mean


def fedavg_in_pytorch(make, shares, gradients_of):
    mean = {}
    for x, y in shares:
        module = make()
        module.train()
        for _ in range(STEPS):
            for parameter, gradient in gradients_of(module, x, y).items():
                parameter.detach().sub_(LR * gradient)
        for name, each in module.state_dict().items():
            mean[name] = mean.get(name, 0) + each.double() * len(x) / sum(LENGTHS)
    return mean


def expect_compiled_as_interpreted(config, make):
    ends = []
    for kernels in ("tuned", "library"):
        keys = {
            "runtime": {"kernels": kernels, "dtype": "float64"},
            "network": {"precision": "float64"},
        }
        results = starling.run(config | keys | {"model": make()}, threads=1, report=False)
        ends.append((results.state_dict(device="server"), results.accuracy.loss.iloc[-1]))
    torch.testing.assert_close(ends[0], ends[1], rtol=1e-9, atol=1e-9)


def refusals_of(stem, blocks, seed=0):
    """By path. On any other path, it asserts that Starling gives what PyTorch does."""
    x, y = examples_for(stem, sum(LENGTHS), seed)
    shares = list(zip(x.split(LENGTHS), y.split(LENGTHS), strict=True))
    config = {
        "data": {"train": shares, "test": (x, y)},
        "train": {"lr": LR, "batch_size": "full", "steps": STEPS},
        "strategy": "fedavg",
        "stop": {"rounds": 1},
        "output": {"models": True},
    }

    def make():
        return odd_module(stem, blocks, seed)

    refusals = {}
    for path, keys in PATHS.items():
        try:
            results = starling.run(config | keys | {"model": make()}, threads=1, report=False)
        except starling.ConfigError as error:
            refusals[path] = str(error)
            continue
        found = results.state_dict(device="server")
        step = clipped_gradients if path == "private" else gradients
        for name, each in fedavg_in_pytorch(make, shares, step).items():
            if not name.endswith("num_batches_tracked"):
                assert torch.allclose(found[name].double(), each, 1e-4, 2e-5), (path, name)
        module = make()
        module.train()
        module.load_state_dict(found, strict=True)
        module.eval()
        with torch.no_grad():
            loss = float(F.cross_entropy(module(x.clone()), y))
        assert results.accuracy.loss.iloc[-1] == pytest.approx(loss, rel=1e-4), path
        if path != "batched" and ONLY_IN_FLOAT32.isdisjoint(blocks):
            expect_compiled_as_interpreted(config | keys, make)
    return refusals


def expect_right_or_refused(stem, blocks, seed=0):
    refusals = refusals_of(stem, blocks, seed)
    print("OUTCOME", stem, blocks, refusals)
    if stem != "max norm" and not set(blocks) & set(MAY_BE_REFUSED):
        assert set(refusals) <= {"private"}, refusals
        assert all(
            re.search("BatchNorm|a buffer that training", each) for each in refusals.values()
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drawn_module_is_right_or_refused(seed):
    expect_right_or_refused(*drawn_parts(seed), seed)


@pytest.mark.parametrize(
    "name",
    BLOCKS if ASKED else ["lora", "clamp without gradient", "copied", "pruned", "stacked states"],
)
def test_a_block_is_right_or_refused(name):
    expect_right_or_refused("numbers", [name])


@pytest.mark.parametrize("stem", STEMS if ASKED else ["padding within", "by frequency", "bag"])
def test_an_embedding_is_right_or_refused(stem):
    expect_right_or_refused(stem, [])


def test_a_module_with_a_harmless_hook_does_not_vouch_for_one_with_another():
    assert not refusals_of("numbers", ["hook that looks"])
    # Its weights would be wrong if it ran on the graph of the first.
    assert refusals_of("numbers", ["hook that reverses"]).keys() <= {"private"}


CAUSES = {
    "late switch": "keeps state in Python: 1.steps changes",
    "count in a closure": "steps, which .*body reads, changes",
    "count in the class": "CountsInItsClass.calls changes",
    "last batch remembered": "In evaluation on a batch of 5, its output has",
    "hook that rarely clips": "has a hook on a gradient",
    "hook on a node": "the gradient of 0.weight has",
    "renorm through data": "changes the parameter 1.a.weight",
    "count in both modes": "changes 1.steps while it evaluates",
    "branch on a large batch": "on a batch of 7",
    "tied through data": "different views of the same numbers",
    "seed in forward": "sets a seed in forward",
    "encoder with padding": "enable_nested_tensor=False",
    "split by eight": "aten::split",
    "loop over the batch": "turns the batch's size into a Python number",
    "view kept": "uses 1.kept",
    "layer in a plain list": "not among its parameters",
}


@pytest.mark.parametrize("name", CAUSES)
def test_a_refusal_names_the_cause_also_when_exporting(name, tmp_path):
    with pytest.raises(starling.ConfigError, match=CAUSES[name]):
        starling.export(odd_module("numbers", [name]), torch.zeros(1, 4), tmp_path / "model.pt2")
    assert not (tmp_path / "model.pt2").exists()
