"""Lets a graph call back into Python, for a module or a loss that cannot be compiled."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from .. import _errors
from . import _generators
from ._generators import FixedDraws

Tensors = Sequence[torch.Tensor]
Outline = list[tuple[list[int], torch.dtype]]
"""The shape and the type of each result. A size below 0 is that multiple of the examples."""

library = torch.library.Library("starling", "DEF")  # type: ignore[no-untyped-call]
library.define(  # type: ignore[no-untyped-call]
    "eager(Tensor[] tensors, Tensor(a!)[] buffers, str call, str why, int key) -> Tensor[]"
)


@dataclass
class Callee:
    """The first of its tensors runs over the examples. It changes none but the buffers."""

    prepare: Callable[[Tensors, Tensors], Callable[[], Tensors]]
    """It puts the tensors and the buffers in place, and gives what computes the results."""
    outline: Outline


callees: dict[str, Callee] = {}
"""By the words with which this call's graphs name them."""
_checking = threading.local()


def outline_of(few: Tensors, more: Tensors, examples: tuple[int, int]) -> Outline:
    """From the results for two batches of these sizes."""

    def size(one: int, other: int) -> int:
        if one == other:
            return one
        if one % examples[0] or one * examples[1] != other * examples[0]:
            raise ValueError(
                f"the size of a result is {one} for {examples[0]} examples and {other} for "
                f"{examples[1]}, but must be fixed, or in proportion to the examples"
            )
        return -one // examples[0]

    return [
        ([size(*pair) for pair in zip(one.shape, other.shape, strict=True)], one.dtype)
        for one, other in zip(few, more, strict=True)
    ]


@contextmanager
def with_fixed_draws() -> Iterator[None]:
    """Callees on this thread then draw as a module does while it is checked."""
    _checking.is_on = True
    try:
        yield
    finally:
        _checking.is_on = False


@contextmanager
def _turn(key: int) -> Iterator[None]:
    is_checking = getattr(_checking, "is_on", False)
    try:
        with (
            _generators.seeded(0 if is_checking else key),
            FixedDraws() if is_checking else nullcontext(),  # type: ignore[no-untyped-call]
            # The backward pass must stay on the thread that has the turn.
            torch.autograd.set_multithreading_enabled(False),
        ):
            yield
    except Exception as error:
        raise _errors.for_the_engine(error) from None


class _Pass(torch.autograd.Function):
    """A backward pass may run the user's code too, and so it also takes a turn and a seed."""

    @staticmethod
    def forward(context: Any, callee: Callee, buffers: Tensors, key: int, *given: Any) -> Any:
        inputs = [each.detach().requires_grad_(each.requires_grad) for each in given]
        with _turn(key), torch.enable_grad():
            results = callee.prepare(inputs, buffers)()
        context.kept = callee, buffers, key, inputs, results
        context.set_materialize_grads(False)
        outputs = tuple(each.detach() for each in results)
        pairs = zip(outputs, results, strict=True)
        context.mark_non_differentiable(*[output for output, own in pairs if not own.requires_grad])
        return outputs

    @staticmethod
    def backward(context: Any, *upstream: Any) -> Any:
        callee, buffers, key, inputs, results = context.kept
        used = [pair for pair in zip(results, upstream, strict=True) if pair[1] is not None]
        with _turn(key + 1):
            # Activation checkpointing runs the module again.
            callee.prepare(inputs, buffers)
            torch.autograd.backward([each for each, _ in used], [each for _, each in used])
        return None, None, None, *[each.grad for each in inputs]


def _call(tensors: Tensors, buffers: Tensors, call: str, why: str, key: int) -> list[torch.Tensor]:
    if call not in callees:
        raise RuntimeError(f"a run cannot be split over processes, since {why}")
    callee, first = callees[call], tensors[0]
    if torch._subclasses.fake_tensor.is_fake(first):
        return [
            first.new_empty(
                [size if size >= 0 else -size * first.size(0) for size in shape], dtype=dtype
            )
            for shape, dtype in callee.outline
        ]
    if torch.is_grad_enabled():
        return list(_Pass.apply(callee, buffers, key, *tensors))
    with _turn(key):
        return list(callee.prepare(tensors, buffers)())


library.impl("eager", _call, "CompositeImplicitAutograd")  # type: ignore[no-untyped-call]
