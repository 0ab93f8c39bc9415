"""Built-in ops on handles."""

import math
from collections.abc import Iterable
from typing import Any, overload

import torch

from . import _core
from ._core import Number, Tensor, Weights


@overload
def mean(vectors: Iterable[Weights], weights: Iterable[float] | None = None) -> Weights: ...
@overload
def mean(vectors: Iterable[Tensor], weights: Iterable[float] | None = None) -> Tensor: ...
def mean(vectors: Iterable[Any], weights: Iterable[float] | None = None) -> Weights | Tensor:
    """The mean of some models, changes or tensors, in proportion to `weights` if those are given."""
    items = list(vectors)
    shares = [1.0] * len(items) if weights is None else [float(weight) for weight in weights]
    terms = list(zip(items, shares, strict=True))
    if weights is not None and not (all(0 <= share < math.inf for share in shares) and any(shares)):
        raise ValueError("the weights of a mean must be finite, not negative, and not all zero")
    if items and isinstance(items[0], Tensor):
        return _core.mean_of_tensors(items, shares)
    return _core.mean(items) if weights is None else _core.weighted_mean(terms)


def tensor(numbers: Any) -> Tensor:
    """A handle to known numbers: a PyTorch tensor, an array or nested lists."""
    is_whole = not torch.as_tensor(numbers).is_floating_point()
    values = torch.as_tensor(numbers, dtype=torch.float64)
    if is_whole and (values.abs() > 2**24).any():
        raise ValueError(
            "a Tensor's whole numbers must lie within ±2**24, since they are stored as floats. "
            "Send a larger one as an int of a message"
        )
    return _core.constant(values.shape, values.flatten().tolist(), is_whole)


def exact(numbers: Tensor) -> Tensor:
    """The same tensor, which travels at full precision whatever the strategy's codec is."""
    return _core.exact(numbers)


def part_of(model: Weights, *patterns: str) -> Tensor:
    """The tensors of a model whose names match, such as "head.*", flat and one after the other."""
    return _core.part_of(model, patterns)


def with_part(model: Weights, part: Tensor, *patterns: str) -> Weights:
    """The model, with those tensors replaced by what `part_of` gave for the same patterns."""
    return _core.with_part(model, patterns, part)


def add_change(model: Weights, change: Weights, rate: float = 1.0) -> Weights:
    """The model plus `rate` times the change, in one op."""
    return _core.add_change(model, change, rate)


def with_statistics(trained: Weights, source: Weights) -> Weights:
    """The trained part of `trained`, with the running statistics of `source`."""
    return _core.with_statistics(trained, source)


def squared_distance(first: Weights, second: Weights) -> Number:
    """The sum of the squares of their differences."""
    return _core.squared_distance(first, second)
