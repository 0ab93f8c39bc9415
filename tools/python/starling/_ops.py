"""Functions of tensors as ops: each is exported to a graph, which the engine runs without Python."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from ._code._op_reads import reads_of
from ._core import Tensor, Weights
from ._export import _generators
from ._export._arguments import Arguments, Types
from ._export._functions import Result, ResultKind, Trace, Traced, loaded, program_of_function
from ._export._placement import on_the_cpu

_VARYING_TYPES: tuple[Types, ...] = ((int, float), (float,), ())
"""Python numbers are inputs of the graph. If the function needs their values, the integers become
constants, and then all do."""


class Op(Traced):
    """A function of tensors that can be called on handles. `@starling.op` makes one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, "op")

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        """On handles it gives a handle, or a tuple of them. On tensors it calls the function."""
        given = Arguments(arguments, named, has_models=False)
        if not given.has_handles():
            return self.function(*arguments, **named)
        trace, numbers = self._trace_for(given)
        results = trace.function(given.handles(), numbers)
        return results[0] if trace.gives_one else tuple(results)

    def _as_transform(self, model: Weights, named: dict[str, Any]) -> tuple[Any, list[float]]:
        given = Arguments((model, model), named, has_models=False)
        given.settle(self._title)
        if len(given.handles()) > 2:
            raise TypeError("a transform takes no handles besides the weights and the gradient")
        trace, numbers = self._trace_for(given)
        return trace.function, numbers

    def _trace_for(self, given: Arguments) -> tuple[Trace, list[float]]:
        given.settle(self._title)
        reads = reads_of(self.function)
        for varying in _VARYING_TYPES:
            attempt = functools.partial(self._attempt, given, varying)
            if trace := self._trace((reads, given.key(varying)), attempt):
                return trace, given.of_type(*varying)
        raise AssertionError("the last attempt raises what it meets")

    def _attempt(self, given: Arguments, varying: Types) -> Trace | None:
        if not given.of_type(*varying):
            return self._exported(given, varying)
        with contextlib.suppress(Exception):
            return self._exported(given, varying)
        return None

    def _exported(self, given: Arguments, varying: Types) -> Trace:
        signature = given.signature(varying)
        body = functools.partial(signature.call, self.function)
        with on_the_cpu(), _generators.borrowed() as generators_used:
            program = program_of_function(body, self.function, signature.inputs)
            if used := [each for each in generators_used() if each != "torch"]:
                raise ValueError(
                    f"{self._title} draws from {used[0]}, and its graph would keep one draw "
                    "for ever. Draw with torch.rand_like or torch.randn_like"
                )
        results = [self._result(output, given) for output in program.graph.output_node().args[0]]
        try:
            return loaded(program, self.function.__name__, signature.inputs, results)
        except ValueError as error:
            raise ValueError(f"{self._title} cannot be used: {error}") from None

    def _result(self, output: Any, given: Arguments) -> Result:
        value = getattr(output, "meta", {}).get("val", output)
        if not isinstance(value, torch.Tensor):
            raise ValueError(f"{self._title} must give tensors, but gives {type(value).__name__}")
        sizes = list(value.shape)
        if not all(type(size) is int for size in sizes):
            raise ValueError(
                f"{self._title} gives a tensor whose shape depends on the numbers in another. A "
                "handle's shape must be known before those are, so use a mask"
            )
        if [each.count for each in given.of_type(Weights)[:1]] == sizes != []:
            return Result(ResultKind.WEIGHTS, sizes)
        if sizes == [] or (sizes == [1] and not given.of_type(Tensor)):
            return Result(ResultKind.NUMBER, sizes)
        return Result(ResultKind.TENSOR, sizes, not value.is_floating_point())


def op(function: Callable[..., Any]) -> Op:
    """Turns a pure function of tensors into an op, which runs threaded, batched and repeatably.

    The function gets each `Weights` as one flat tensor, without running statistics, each `Tensor`
    in its shape, and each `Number`, `int` or `float` as a tensor without axes. It may also take
    lists and dicts of those. It returns a tensor, or a tuple of them. A flat one that is as long as
    the first `Weights` becomes `Weights`, one number becomes a `Number`, and any other a `Tensor`.

    It is called only to export its graph, and again if something else that it reads has changed, so
    it cannot branch on the weights; use `torch.where`. Random draws, such as `torch.randn_like`,
    come from the run's seed.
    """
    return Op(function)
