"""Writes a module and its data as a user would, and trains the same in PyTorch."""

import json
import warnings

import numpy as np
import torch
import torch.nn.functional as F  # noqa: N812
from torch.export.pt2_archive._package import package_pt2
from user_modules import MODULES, examples

torch.set_num_threads(1)


def program_of(module, inputs, dynamic=True):
    shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs) if dynamic else None
    with warnings.catch_warnings(action="ignore"):
        return torch.export.export(module, inputs, dynamic_shapes=shapes)


def export(module, inputs, path, both_modes=False, dynamic=True):
    """Gives a config's model."""
    model = {"name": "exported", "path": path.name}
    with warnings.catch_warnings(action="ignore"):
        if not both_modes:
            torch.export.save(program_of(module, inputs, dynamic), path)
            return model | {"one_graph": True}
        programs = {"eval": program_of(module.eval(), inputs)}
        package_pt2(
            path, exported_programs={**programs, "train": program_of(module.train(), inputs)}
        )
    return model


def write_examples(folder, kind, count, test_count=None):
    x, y = examples(kind, count)
    x_test, y_test = examples(kind, test_count or count)
    arrays = {"x_train": x, "y_train": y, "x_test": x_test, "y_test": y_test}
    np.savez(folder / "data.npz", **{name: array.numpy() for name, array in arrays.items()})
    return x.contiguous(), y.contiguous()


def prepare(folder, name, count, rate=0.0):
    """Gives the module, its examples, and the keys of a config for them."""
    make, kind = MODULES[name]
    task = kind.split()[1]
    torch.manual_seed(0)
    module = make(rate)
    x, y = write_examples(folder, kind, count)
    inputs = (x[:2], y[:2]) if task == "custom" else (x[:2],)
    model = export(module, inputs, folder / "model.pt2", both_modes=name == "unrolled")
    keys = {
        "task": task,
        "data": {"format": "npz", "path": "data.npz"},
        "model": model,
        "strategy": "fedavg",
        "devices": {"count": 1},
        "stop": {"rounds": 1},
        "output": {"models": True},
    }
    return module, x, y, keys


def loss_of(module, task, x, y):
    if task == "custom":
        return module(x, y)[0]
    if task == "next-token":
        return F.cross_entropy(module(x).flatten(0, 1), y.flatten())
    losses = {"regression": F.mse_loss, "multi-label": F.binary_cross_entropy}
    return losses.get(task, F.cross_entropy)(module(x), y)


def train(module, task, x, y, steps, **options):
    optimizer = torch.optim.SGD([p for p in module.parameters() if p.requires_grad], **options)
    for _ in range(steps):
        optimizer.zero_grad()
        loss_of(module.train(), task, x, y).backward()
        optimizer.step()


def largest_gap(one, other):
    """Starling keeps no count of batches."""
    names = [name for name in one if not name.endswith("num_batches_tracked")]
    return max(float((one[name].double() - other[name].double()).abs().max()) for name in names)


def keys_for(folder, module, **options):
    *_, keys = prepare(folder, "mlp", 12)
    export(module, (torch.zeros(4, 3, 8, 8),), folder / "model.pt2", **options)
    return keys


def profile_of(starling, **keys):
    starling("run", starling.config(**keys), "--out=out", "--force", "--no-report", "--profile")
    (path,) = starling.folder.glob("out/runs/*/profile.json")
    return json.loads(path.read_text())
