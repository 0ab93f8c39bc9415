"""Runs the methods of fluke (Polato, 2024) on the models and data of baseline_loops."""

import copy
import functools
import importlib
import sys
import warnings
from unittest.mock import MagicMock, patch

import baseline_loops as loops
import torch
from conftest import packages

UNUSED = (
    "cerberus clearml clearml.task datasets diskcache hydra omegaconf omegaconf.dictconfig omegaconf.listconfig "
    "psutil rich rich.console rich.panel rich.pretty rich.progress seaborn sklearn sklearn.decomposition "
    "sklearn.model_selection sklearn.preprocessing torchmetrics torchvision torchvision.models "
    "torchvision.transforms wandb"
)
"""It imports these for its configs, data sets, logs and scores."""


def run(name, keys, clients, rounds, epochs):
    """Gives the server's model and the clients'."""
    start = loops.network()
    stand_ins = {
        each: MagicMock(DictConfig=dict, ListConfig=list, Metric=object) for each in UNUSED.split()
    }
    with (
        patch.dict(sys.modules, stand_ins),
        patch.object(sys, "path", [packages(), *sys.path]),
    ):
        method = importlib.import_module(f"fluke.algorithms.{name}")
        if name == "fedsam":
            # It never clears the gradient between steps, and so climbs along the sum of two.
            step = method.SAMOptimizer.second_step
            method.SAMOptimizer.second_step = functools.partialmethod(step, zero_grad=True)
        torch.set_default_dtype(torch.float64)
        try:
            with warnings.catch_warnings(action="ignore"):
                return _run(method, name, start, keys, clients, rounds, epochs)
        finally:
            torch.set_default_dtype(torch.float32)


def _run(method, name, start, keys, clients, rounds, epochs):
    from fluke import DDict
    from fluke.config import OptimizerConfigurator
    from fluke.data import FastDataLoader
    from fluke.server import Server

    def part(role):
        return next(
            (getattr(method, each) for each in method.__all__ if each.endswith(role)), Server
        )

    rule = DDict(
        name=getattr(method, "SAMOptimizer", torch.optim.SGD),
        lr=loops.LR,
        momentum=loops.MOMENTUM,
        weight_decay=loops.L2,
    )
    members = [
        part("Client")(
            index=k,
            train_set=FastDataLoader(x, y, num_labels=loops.CLASSES, batch_size=len(y)),
            test_set=None,
            optimizer_cfg=OptimizerConfigurator(rule),
            loss_fn=torch.nn.CrossEntropyLoss(),
            local_epochs=epochs,
            **keys,
            **({"model": copy.deepcopy(start)} if name == "fedproto" else {}),
        )
        for k, (x, y) in enumerate(clients)
    ]
    own = {"n_protos": loops.CLASSES} if name == "fedproto" else {}
    server = part("Server")(model=start, test_set=None, clients=members, weighted=True, **own)
    for member in members:
        member.set_channel(server.channel)
    server.finalize = lambda: None
    server.fit(n_rounds=rounds, eligible_perc=1.0)
    return server.model, [member.model for member in members]
