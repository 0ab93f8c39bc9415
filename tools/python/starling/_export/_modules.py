"""Turns a user's module into graphs that are known to compute what it does in PyTorch."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from .._data import GivenData
from .._errors import ConfigError, gist, gist_and_place
from . import _generators, _module_cache
from ._exporting import (
    Batch,
    Members,
    digest_of,
    members_in,
    packaged,
    program_of,
    without_trained_weights,
)
from ._module_check import nudge, require_agreement
from ._module_copy import are_equal, saved_tensors, snapshot_of, training_copy
from ._module_inputs import Examples, Shape, as_batch, fitting_batch, rows_of, varied
from ._module_outputs import keep_only_logits
from ._module_state import require_exportable
from ._module_tracing import traceable
from ._placement import on_the_cpu

Model = torch.nn.Module | Callable[[], torch.nn.Module]
Copies = Callable[[], torch.nn.Module]
"""Each call gives a module that nothing has run yet."""
_LARGEST_BATCH_TRIED = 4096
_MOST_BOUNDS_TRIED = 4
_CURES = {
    "Constraints violated": " It turns the batch's size into a Python number, as int(), math.sqrt(), "
    "range() and a loop over the batch do. Use x.size(0) as it is, and torch.arange",
    "data-dependent": ". A graph cannot branch on the numbers in a tensor; use torch.where",
    "FakeTensor": ". A graph cannot take sizes from the data, as packed sequences do; use a mask",
}


def export(
    module: torch.nn.Module, example: torch.Tensor | Batch, path: str | os.PathLike[str]
) -> None:
    """Saves a module for `model: {name: exported, path: ...}`, in both of its modes.

    Args:
        module: It is left as it is. The file has it as after `train()` and as after `eval()`.
        example: A batch of inputs, of any length. For `task: custom` it is `(inputs, targets)`.
            The file is checked against the module on these, so real examples are best.
        path: The file to write, whose name should end in `.pt2`.

    Raises:
        ConfigError: The file would not compute what the module does. Nothing is written.
    """
    name, batch = type(module).__name__, as_batch(example)
    with _trying(name):
        content, _ = _checked_file(_copies_of(module, name, len(batch) > 1), varied(batch), name)
    with open(path, "wb") as file:
        file.write(content)


def capture(
    model: Model,
    name: str,
    example: Any,
    given: Sequence[GivenData],
    seed: int,
    shape: Shape,
    task: str,
    has_whole_targets: bool,
    are_pixels: bool,
    features: bytes,
    targets: bytes,
) -> tuple[Members, str, str]:
    """The engine calls it with all from `seed` on, once it has read the data."""
    with _trying(name):
        module = model if isinstance(model, torch.nn.Module) else _made_by(model, name, seed)
        x = torch.tensor(np.frombuffer(features)).view(-1, int(np.prod(shape)))
        y = torch.tensor(np.frombuffer(targets)).view(len(x), len(targets) // 8 // len(x))
        examples = Examples(shape, task, has_whole_targets, are_pixels, x, y)
        make = _copies_of(module, name, task == "custom")
        fresh, scratch = make(), make()
        if example is None:
            scratch.eval()
            batch = fitting_batch(scratch, name, examples, given)
        else:
            batch = examples.like(as_batch(example))
        key = _module_cache.key_of(fresh, scratch, batch)
        del scratch
        if (members := _module_cache.load(key, fresh)) is None:
            content, has_bounds = _checked_file(make, batch, name)
            members = members_in(content)
            # The key has not seen what the module does beyond a bound.
            if not has_bounds:
                _module_cache.store(key, fresh, members)
    return members, digest_of(members), digest_of(without_trained_weights(members))


@contextmanager
def _trying(name: str) -> Iterator[None]:
    try:
        with on_the_cpu(), _generators.borrowed(), torch.inference_mode(False), torch.enable_grad():
            yield
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(
            f"{name} cannot be used. On a few examples, it fails with: {gist_and_place(error)}"
        ) from error


def _made_by(function: Callable[[], object], name: str, seed: int) -> torch.nn.Module:
    try:
        with _generators.borrowed(seed):
            module = function()
    except Exception as error:
        raise ConfigError(
            f"{name} is called without arguments to make the model for seed {seed}, and raises "
            f"{type(error).__name__}: {gist(error)}"
        ) from error
    if not isinstance(module, torch.nn.Module):
        raise ConfigError(f"{name} must return an nn.Module, but returns {type(module).__name__}")
    return module


def _copies_of(module: torch.nn.Module, name: str, has_own_loss: bool) -> Copies:
    def make() -> torch.nn.Module:
        copy = training_copy(module, name)
        if not has_own_loss:
            keep_only_logits(copy)
        return copy

    return make


def _checked_file(make: Copies, batch: Batch, name: str) -> tuple[bytes, bool]:
    """Also says whether forward() compares the batch's size with a bound."""
    require_exportable(make(), batch, name)
    programs = {
        "train": _program(make(), batch, name, is_training=True),
        "eval": _program(_for_evaluation(make), batch, name, is_training=False),
    }
    content, sizes = packaged(programs), _sizes_at_bounds(list(programs.values()))
    del programs
    require_agreement(make(), members_in(content), batch, sizes, name)
    return content, bool(sizes)


def _for_evaluation(make: Copies) -> torch.nn.Module:
    """Some modules change their weights in eval(), as LoRA's layers do when they merge.

    Both graphs read the weights as training has them. So such a module gets only the flags that
    eval() would set, and the check shows whether that gives the same outputs.
    """
    tried = make()
    nudge(tried, 0.1, torch.Generator().manual_seed(0))
    before = snapshot_of(tried)
    tried.eval()
    after, module = saved_tensors(tried), make()
    if all(are_equal(each, after.get(name, each)) for name, each in before.items()):
        module.eval()
    else:
        for part, like in zip(module.modules(), tried.modules(), strict=True):
            part.training = like.training
    return module


def _program(module: torch.nn.Module, batch: Batch, name: str, is_training: bool) -> Any:
    shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in batch)
    try:
        with torch.set_grad_enabled(is_training), traceable(module):
            return program_of(module, rows_of(batch, 2), shapes)
    except Exception as error:
        cure = next((cure for sign, cure in _CURES.items() if sign in str(error)), "")
        raise ConfigError(
            f"torch.export cannot turn {name} into a graph: {gist_and_place(error)}{cure}"
        ) from error


def _sizes_at_bounds(programs: list[Any]) -> list[int]:
    """Where forward() compared the batch's size with a number, the graph holds for one side."""
    conditions = [
        str(each)
        for program in programs
        for each in (*program.range_constraints.values(), *getattr(program, "_guards_code", ()))
    ]
    numbers = {int(each) for each in re.findall(r"(?<![\w\[])\d+", " ".join(conditions))}
    bounds = sorted(each for each in numbers if 1 < each <= _LARGEST_BATCH_TRIED)
    return [size for bound in bounds[:_MOST_BOUNDS_TRIED] for size in (bound, bound + 1)]
