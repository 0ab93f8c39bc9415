"""Built-in ops on handles."""

import math
from collections.abc import Iterable

from . import _core
from ._core import Number, Weights


def mean(vectors: Iterable[Weights], weights: Iterable[float] | None = None) -> Weights:
    """The mean of some models or changes, in proportion to `weights` if those are given."""
    if weights is None:
        return _core.mean(vectors)
    terms = [(vector, float(weight)) for vector, weight in zip(vectors, weights, strict=True)]
    if not all(0 <= weight < math.inf for _, weight in terms) or not any(w for _, w in terms):
        raise ValueError("the weights of a mean must be finite, not negative, and not all zero")
    return _core.weighted_mean(terms)


def add_change(model: Weights, change: Weights, rate: float = 1.0) -> Weights:
    """The model plus `rate` times the change, in one op."""
    return _core.add_change(model, change, rate)


def with_statistics(trained: Weights, source: Weights) -> Weights:
    """The trained part of `trained`, with the running statistics of `source`."""
    return _core.with_statistics(trained, source)


def squared_distance(first: Weights, second: Weights) -> Number:
    """The sum of the squares of their differences."""
    return _core.squared_distance(first, second)
