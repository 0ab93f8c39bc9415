"""Finds the form in which a config's module takes the data, and turns the module into a graph."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import torch

from . import _generators
from ._data import GivenData
from ._errors import ConfigError
from ._exporting import (
    Batch,
    Members,
    batch_like,
    both_modes,
    digest_of,
    in_mode,
    members_of,
    require_exportable,
    training_copy,
    without_trained_weights,
)
from ._placement import on_the_cpu
from ._recording import record_plain_module

Shape = tuple[int, ...]
Model = torch.nn.Module | Callable[[], torch.nn.Module]
_TRIAL_BATCH = 3
_HOW_TO_SHOW = 'Show it a batch, as in "model": {"name": module, "example": batch}'


@on_the_cpu()
def capture(
    model: Model,
    name: str,
    example: Any,
    given: Sequence[GivenData],
    seed: int,
    shape: Shape,
    task: str,
    targets_each: int,
    has_whole_targets: bool,
) -> tuple[Members, str, str]:
    """The engine calls it with the last five, once it has read the data."""
    module = model if isinstance(model, torch.nn.Module) else _made_by(model, name, seed)
    copy = training_copy(module, name)
    if example is None:
        own = [data for data in given if math.prod(data.example_shape or [0]) == math.prod(shape)]
        real = next((each.dtype for each in copy.parameters()), torch.float32)
        inputs = list(_possible_inputs(shape, own, task, real))
        if task == "custom":
            targets = list(_possible_targets(targets_each, own, has_whole_targets, real))
            example = _batch_for_a_loss(copy, name, list(itertools.product(inputs, targets)))
        else:
            example = _first_that_fits(copy, name, [(each,) for each in inputs], task)[0]
    batch = batch_like(example, 2)
    require_exportable(copy, batch, name)
    members = record_plain_module(copy, batch) or _exported(copy, batch, name)
    return members, digest_of(members), digest_of(without_trained_weights(members))


def _made_by(function: Callable[[], object], name: str, seed: int) -> torch.nn.Module:
    try:
        with _generators.borrowed(seed):
            module = function()
    except Exception as error:
        raise ConfigError(
            f"{name} is called without arguments to make the model for seed {seed}, and raises "
            f"{type(error).__name__}: {_gist(error)}"
        ) from error
    if not isinstance(module, torch.nn.Module):
        raise ConfigError(f"{name} must return an nn.Module, but returns {type(module).__name__}")
    return module


def _exported(module: torch.nn.Module, batch: Batch, name: str) -> Members:
    try:
        return members_of(both_modes(module, batch))
    except Exception as error:
        raise ConfigError(
            f"torch.export cannot turn {name} into a graph: {_gist(error)}"
        ) from error


def _gist(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def _possible_inputs(
    shape: Shape, given: Sequence[GivenData], task: str, real: torch.dtype
) -> Iterator[torch.Tensor]:
    sides = tuple(side for side in shape if side > 1) or (1,)
    usual = [sides, (1, *sides), (*sides, 1)] if len(sides) == 1 else [shape, sides]
    shapes = [data.example_shape for data in given if data.example_shape]
    for dtype in (torch.long, real) if task == "next-token" else (real, torch.long):
        for each in dict.fromkeys([*shapes, *usual, (math.prod(shape),)]):
            yield torch.zeros(_TRIAL_BATCH, *each, dtype=dtype)


def _possible_targets(
    count: int, given: Sequence[GivenData], are_whole: bool, real: torch.dtype
) -> Iterator[torch.Tensor]:
    shapes = [data.target_shape for data in given if data.target_shape is not None]
    are_whole = are_whole or any(data.has_integer_targets for data in given)
    for dtype in (torch.long, real) if are_whole else (real, torch.long):
        for each in dict.fromkeys(shapes or ([(), (1,)] if count == 1 else [(count,)])):
            yield torch.zeros((_TRIAL_BATCH, *each), dtype=dtype)


def _first_output(module: torch.nn.Module, batch: Batch) -> torch.Tensor:
    with _generators.borrowed(), in_mode(module, False), torch.no_grad():
        outputs = module(*deepcopy(batch))
    for name in ("loss", "logits"):
        if isinstance(outputs, dict) and name in outputs:
            outputs = outputs[name]
    return torch.as_tensor(torch.utils._pytree.tree_leaves(outputs)[0])


def _first_that_fits(
    module: torch.nn.Module, name: str, batches: Sequence[Batch], task: str
) -> list[Batch]:
    """Gives all that the module takes, with the likeliest first."""
    ranked, faults = [], []
    for batch in batches:
        try:
            sizes = _first_output(module, batch).shape
        except Exception as error:
            faults.append(error)
            continue
        gives_rows = sizes[:1] == (_TRIAL_BATCH,) and sum(size > 1 for size in sizes) <= 2
        if gives_rows and task != "custom":
            return [batch]
        ranked.append(batch)
    if ranked:
        return ranked
    shapes = " and ".join(str(list(tensor.shape)) for tensor in batches[0])
    raise ConfigError(
        f"{name} does not take this data. On a batch of the shape {shapes}, it fails with: "
        f"{_gist(faults[0])}. {_HOW_TO_SHOW}, if it takes these numbers in another shape"
    ) from faults[0]


def _batch_for_a_loss(module: torch.nn.Module, name: str, batches: Sequence[Batch]) -> Batch:
    """Targets of the wrong shape may broadcast, and then give another loss without any error."""
    first, *others = _first_that_fits(module, name, batches, "custom")
    inputs, targets = first
    if not any(x is inputs and y.dtype == targets.dtype for x, y in others):
        return first
    ramp = torch.arange(_TRIAL_BATCH)
    varied = inputs + (ramp % 2).view(-1, *[1] * (inputs.ndim - 1)).to(inputs.dtype)
    flat = (ramp % 2).to(targets.dtype)
    losses = [_first_output(module, (varied, each)).mean() for each in (flat, flat[:, None])]
    if torch.equal(*losses):
        return first
    raise ConfigError(
        f"{name} takes targets of the shape [N] and of the shape [N, 1], and its loss differs. "
        f"{_HOW_TO_SHOW.replace('batch}', '(inputs, targets)}')}"
    )
