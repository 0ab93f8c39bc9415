"""The arguments that the ways of training share."""

import functools
from collections.abc import Callable
from typing import Any

from ._core import Weights
from ._losses import BoundLoss, Loss, objective
from ._ops import Op

Transform = Callable[..., Any]
AnyLoss = BoundLoss | Loss


def require_one_length(steps: int | None, epochs: int | None) -> None:
    if steps is not None and epochs is not None:
        raise ValueError("give steps or epochs, not both")


def _hook(transform: Transform | None, model: Weights) -> Any:
    if transform is None:
        return None
    named: dict[str, Any] = {}
    if isinstance(transform, functools.partial) and not transform.args:
        named, transform = transform.keywords, transform.func
    if not isinstance(transform, Op):
        raise TypeError("transform must be an op, or a functools.partial of one with named values")
    return transform._as_transform(model, named)


def options(
    model: Weights,
    gain: float,
    l2: float,
    offset: Weights | None,
    transform: Transform | None,
    loss: AnyLoss | None,
    public: bool,
) -> tuple[Any, ...]:
    return gain, l2, offset, _hook(transform, model), objective(loss, model), public
