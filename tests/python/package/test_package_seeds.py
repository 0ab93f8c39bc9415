"""The seeds of a study start from weights of their own, unless the config says otherwise."""

import copy
import functools
import json
import random

import numpy as np
import pytest
import torch
from exporting import largest_gap
from package_worlds import FEDERATED, assert_same
from safetensors.torch import save_file
from torch import nn

import starling

pytestmark = pytest.mark.usefixtures("program")

SEEDS = FEDERATED | {"sweep": {"seed": [3, 4, 5]}}


class Net(nn.Linear):
    def __init__(self, features=8):
        super().__init__(features, 3)


def first_losses(results):
    return list(results.accuracy.query("round == 0").loss)


def test_a_function_is_called_once_for_each_seed_under_generators_seeded_with_it():
    draws = []

    def make():
        draws.append((random.random(), np.random.rand(), torch.initial_seed()))
        return Net()

    starling.run(SEEDS, set={"model": make, "sweep.train.lr": [0.1, 0.2]})
    assert draws == [
        (random.Random(seed).random(), np.random.RandomState(seed).rand(), seed)
        for seed in (3, 4, 5)
    ]


def test_a_run_is_that_of_the_module_which_its_seed_makes():
    torch.manual_seed(7)
    given, made = (starling.run(FEDERATED | {"model": each, "seed": 7}) for each in (Net(), Net))
    assert_same(given, made)


def test_in_a_sweep_over_models_the_seeds_of_each_are_one_setting():
    models = [
        Net,
        functools.partial(Net, 8),
        {"name": lambda: Net(), "freeze": ["bias"]},
        "logistic",
    ]
    results = starling.run(SEEDS, set={"sweep.model": models})
    assert list(results.comparison.model[[0, 1, 3]]) == ["module Net", "module Net (2)", "logistic"]
    assert len(results.comparison) == 4
    starts = results.accuracy.query("round == 0").groupby("model").loss.nunique()
    assert list(starts) == [3] * 4


def seeding_itself():
    torch.manual_seed(0)
    return Net()


def exported():
    starling.export(Net(), torch.zeros(2, 8), "model.pt2")
    return {"name": "exported", "path": "model.pt2"}


def with_a_frozen_bias():
    module = Net()
    module.bias.requires_grad = False
    return {"name": module}


FIXED = {
    "object": lambda: {"name": Net()},
    "partly frozen": with_a_frozen_bias,
    "function that seeds itself": lambda: {"name": seeding_itself},
    "function that copies": lambda: {"name": functools.partial(copy.deepcopy, Net())},
    "exported": exported,
}


@pytest.mark.parametrize("form", FIXED)
def test_seeds_share_their_weights_only_with_init_saved(form):
    model = FIXED[form]()
    with pytest.raises(starling.ConfigError, match="seeds 3 and 4 the same .* model.init: saved"):
        starling.check(SEEDS | {"model": model})
    assert "valid" in starling.check(FEDERATED | {"model": model, "sweep": {"train.lr": [1, 2]}})
    losses = first_losses(starling.run(SEEDS | {"model": model | {"init": "saved"}}))
    assert losses == [first_losses(starling.run(FEDERATED | {"model": model}))[0]] * 3


def test_init_saved_or_a_file_holds_a_function_still():
    save_file(Net().state_dict(), "start.safetensors")
    for init in ("saved", "start.safetensors"):
        results = starling.run(SEEDS | {"model": {"name": Net, "init": init}})
        assert len(set(first_losses(results))) == 1


def test_modules_may_be_paired_with_seeds_if_they_differ():
    def paired(*modules):
        pairs = [{"seed": seed, "model": module} for seed, module in enumerate(modules)]
        return FEDERATED | {"sweep": {"together": pairs}}

    module = Net()
    assert "valid" in starling.check(paired(module, Net()))
    with pytest.raises(starling.ConfigError, match="the same initial weights"):
        starling.check(paired(module, copy.deepcopy(module)))


def test_a_built_in_model_has_no_saved_weights():
    with pytest.raises(starling.ConfigError, match="model.init cannot be saved"):
        starling.check(FEDERATED, set={"model.init": "saved"})


def with_a_random_projection():
    return nn.Sequential(nn.Linear(8, 8).requires_grad_(False), Net())


@pytest.mark.parametrize(("make", "has_company"), [(Net, True), (with_a_random_projection, False)])
def test_seeds_go_side_by_side_only_where_they_share_all_that_is_not_trained(make, has_company):
    alone, together = (
        starling.run(
            SEEDS | {"model": make, "output": {"models": True}},
            set={"runtime": {"batch": True, "side_by_side": most}},
            profile=True,
        )
        for most in (1, 3)
    )
    for run in alone.summary.run:
        assert largest_gap(alone.state_dict(run=run), together.state_dict(run=run)) < 1e-5
        profile = json.loads((together.path / "runs" / run / "profile.json").read_text())
        assert (profile["steps_of_other_runs"] > 0) == has_company
