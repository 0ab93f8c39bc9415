"""The arguments that the ways of training share."""

import functools
from collections.abc import Callable
from typing import Any

from ._core import Weights
from ._ops import Op

Transform = Callable[..., Any]


def require_one_length(steps: int | None, epochs: int | None) -> None:
    if steps is not None and epochs is not None:
        raise ValueError("give steps or epochs, not both")


def options(
    model: Weights, gain: float, l2: float, offset: Weights | None, transform: Transform | None
) -> tuple[Any, ...]:
    if transform is None:
        return gain, l2, offset, None
    named: dict[str, Any] = {}
    if isinstance(transform, functools.partial) and not transform.args:
        named, transform = transform.keywords, transform.func
    if not isinstance(transform, Op):
        raise TypeError("transform must be an op, or a functools.partial of one with named values")
    return gain, l2, offset, transform._as_transform(model, named)
