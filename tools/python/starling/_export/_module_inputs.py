"""Finds the shape and the type in which a module takes the data."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from .._data import GivenData
from .._errors import ConfigError, gist_and_place
from .._stand_ins import Column, columns_in
from ._exporting import Batch
from ._module_outputs import tensors_in

Shape = tuple[int, ...]
_FEW = 3
_ROWS = 7
_HOW_TO_SHOW = 'Show it a batch, as in "model": {"name": module, "example": batch}'


@dataclass
class Examples:
    """A few of the data's, as rows."""

    shape: Shape
    task: str
    has_whole_targets: bool
    are_pixels: bool
    """The features are bytes that have been divided by 255."""
    features: torch.Tensor
    targets: torch.Tensor

    def like(self, example: Batch) -> Batch:
        """Where the sizes do not fit, the engine says so later."""
        is_of_bytes = self.are_pixels and not example[0].is_floating_point()
        rows = (self.features * 255).round() if is_of_bytes else self.features, self.targets
        if any(like[0].numel() != own[0].numel() for like, own in zip(example, rows, strict=False)):
            return varied(example)
        pairs = zip(example, rows, strict=False)
        return tuple(own.view(-1, *like.shape[1:]).to(like.dtype) for like, own in pairs)


def rows_of(batch: Batch, count: int, first: int = 0) -> Batch:
    """They are copies, and start over at the batch's end."""
    return tuple(each[(torch.arange(count) + first) % len(each)].contiguous() for each in batch)


def as_batch(example: torch.Tensor | Batch) -> Batch:
    tensors = (example,) if isinstance(example, torch.Tensor) else example
    if not isinstance(tensors, tuple | list) or not all(
        isinstance(each, torch.Tensor) and each.ndim > 0 and len(each) > 0 for each in tensors
    ):
        raise ConfigError("a module's example must be a batch: a tensor, or (inputs, targets)")
    return tuple(each.detach()[:_ROWS].cpu() for each in tensors)


def varied(example: Batch) -> Batch:
    """An example that only shows a shape, as one of zeros does, would hide what a module computes."""
    draws = torch.Generator().manual_seed(0)
    return tuple(
        torch.rand(each.shape, generator=draws).to(each.dtype)
        if each.is_floating_point() and bool((each == each[0]).all())
        else each
        for each in rows_of(example, _ROWS)
    )


def _real_type(module: torch.nn.Module) -> torch.dtype:
    return next(
        (each.dtype for each in module.parameters() if each.is_floating_point()), torch.float
    )


def fitting_named_batch(
    module: torch.nn.Module,
    examples: Examples,
    columns: Sequence[Column],
    given: Sequence[GivenData],
) -> Batch:
    real, named = _real_type(module), columns_in(examples.features, columns).values()
    batch = tuple(each.to(real) if each.is_floating_point() else each for each in named)
    if examples.task != "custom":
        return batch
    like = next(_possible_targets(examples, [data for data in given if data.has_names], real))
    return *batch, examples.targets.view(-1, *like.shape[1:]).to(like.dtype)


def fitting_batch(
    module: torch.nn.Module, name: str, examples: Examples, given: Sequence[GivenData]
) -> Batch:
    """It calls the module, which must be in evaluation mode."""
    count = math.prod(examples.shape)
    own = [data for data in given if math.prod(data.example_shape or [0]) == count]
    real = _real_type(module)
    inputs = [examples.like((each,))[0][:_FEW] for each in _possible_inputs(examples, own, real)]
    if examples.task == "custom":
        targets = list(_possible_targets(examples, own, real))
        batch = _batch_for_a_loss(module, name, list(itertools.product(inputs, targets)))
    else:
        batch = _those_that_fit(module, name, [(each,) for each in inputs], examples.task)[0]
    if examples.are_pixels and batch[0].is_floating_point():
        are_users_bytes = any(data.are_byte_arrays for data in own)
        if _wants_bytes(module, name, batch, are_users_bytes):
            batch = (batch[0].byte(), *batch[1:])
    return examples.like(batch)


def _possible_inputs(
    examples: Examples, given: Sequence[GivenData], real: torch.dtype
) -> Iterator[torch.Tensor]:
    shape = examples.shape
    sides = tuple(side for side in shape if side > 1) or (1,)
    usual = [sides, (1, *sides), (*sides, 1)] if len(sides) == 1 else [shape, sides]
    shapes = [data.example_shape for data in given if data.example_shape]
    for dtype in (torch.long, real) if examples.task == "next-token" else (real, torch.long):
        for each in dict.fromkeys([*shapes, *usual, (math.prod(shape),)]):
            yield torch.zeros(_FEW, *each, dtype=dtype)


def _possible_targets(
    examples: Examples, given: Sequence[GivenData], real: torch.dtype
) -> Iterator[torch.Tensor]:
    count = examples.targets.shape[1]
    shapes = [data.target_shape for data in given if data.target_shape is not None]
    are_whole = examples.has_whole_targets or any(data.has_integer_targets for data in given)
    for dtype in (torch.long, real) if are_whole else (real, torch.long):
        for each in dict.fromkeys(shapes or ([(), (1,)] if count == 1 else [(count,)])):
            yield torch.zeros((_FEW, *each), dtype=dtype)


def _main_output(module: torch.nn.Module, batch: Batch) -> torch.Tensor:
    with torch.no_grad():
        outputs, main = tensors_in(module(*rows_of(batch, _FEW)))
    return outputs[main]


def _those_that_fit(
    module: torch.nn.Module, name: str, batches: Sequence[Batch], task: str
) -> list[Batch]:
    """The likeliest comes first."""
    ranked, faults = [], []
    for batch in batches:
        try:
            sizes = _main_output(module, batch).shape
        except ConfigError:
            raise
        except Exception as error:
            faults.append(error)
            continue
        gives_rows = sizes[:1] == (_FEW,) and sum(size > 1 for size in sizes) <= 2
        if gives_rows and task != "custom":
            return [batch]
        ranked.append(batch)
    if ranked:
        return ranked
    shapes = " and ".join(str(list(tensor.shape)) for tensor in batches[0])
    raise ConfigError(
        f"{name} does not take this data. On a batch of the shape {shapes}, it fails with: "
        f"{gist_and_place(faults[0])}. {_HOW_TO_SHOW}, if it takes these numbers in another shape"
    ) from faults[0]


def _batch_for_a_loss(module: torch.nn.Module, name: str, batches: Sequence[Batch]) -> Batch:
    """Targets of the wrong shape may broadcast, and then give another loss without any error."""
    first, *others = _those_that_fit(module, name, batches, "custom")
    inputs, targets = first
    if not any(x is inputs and y.dtype == targets.dtype for x, y in others):
        return first
    ramp = torch.arange(_FEW)
    unequal = torch.zeros_like(inputs) + (ramp % 2).view(-1, *[1] * (inputs.ndim - 1)).to(
        inputs.dtype
    )
    flat = (ramp % 2).to(targets.dtype)
    losses = [_main_output(module, (unequal, each)).mean() for each in (flat, flat[:, None])]
    if torch.equal(*losses):
        return first
    raise ConfigError(
        f"{name} takes targets of the shape [N] and of the shape [N, 1], and its loss differs. "
        f"{_HOW_TO_SHOW.replace('batch}', '(inputs, targets)}')}"
    )


class _FirstLayerInput(TorchFunctionMode):
    """Keeps what the first call that has a matrix or a filter of the module's is given."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self._weights = {id(each) for each in module.parameters() if each.ndim > 1}
        self.found: torch.Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        others = [each for each in tensors if not isinstance(each, torch.nn.Parameter)]
        if self.found is None and others and any(id(each) in self._weights for each in tensors):
            self.found = others[0].double().clone()
        return func(*args, **(kwargs or {}))


def _first_layer_input(module: torch.nn.Module, batch: Batch) -> torch.Tensor | None:
    watcher = _FirstLayerInput(module)
    try:
        with watcher:
            _main_output(module, batch)
    except Exception:
        return None
    return watcher.found


def _wants_bytes(module: torch.nn.Module, name: str, batch: Batch, are_users_bytes: bool) -> bool:
    """A module that scales pixels itself must not get them scaled already."""
    inputs, rest = torch.zeros_like(batch[0]), batch[1:]
    white = (torch.arange(inputs.numel()) % 3 == 0).view(inputs.shape)
    of_bytes = _first_layer_input(module, (white.byte() * 255, *rest))
    if of_bytes is None and are_users_bytes:
        return False
    dark, bright = (
        _first_layer_input(module, (each.to(inputs), *rest)) for each in (inputs, white)
    )
    if dark is None or bright is None:
        return False
    # From black to white, a layer that expects pixels from 0 to 1 sees a change of about 1.
    if 0 < (bright - dark).abs().max() < 0.05:
        if of_bytes is not None:
            return True
        raise ConfigError(
            f"{name} scales pixels down itself, but does not take them as uint8, and as floats they "
            "run from 0 to 1 already. Begin its forward() with x = x.float()"
        )
    if of_bytes is None or not are_users_bytes or torch.allclose(of_bytes, bright, atol=1e-5):
        return False
    raise ConfigError(
        f"{name} takes the data's uint8 pixels as they are, and also divided by 255. "
        f"{_HOW_TO_SHOW}: one of uint8 for pixels from 0 to 255, or one of floats for 0 to 1"
    )
