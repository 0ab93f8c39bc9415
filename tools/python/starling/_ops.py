"""Functions of tensors as ops: each is exported to a graph, which the engine runs without Python."""

import contextlib
import functools
import io
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from . import _core
from ._code._op_reads import reads_of
from ._core import Number, Weights
from ._export import _generators
from ._export._exporting import digest_of, members_in, packaged, program_of
from ._export._placement import on_the_cpu

_INPUT_TYPES: tuple[tuple[type, ...], ...] = ((int, float), (float,), ())
"""Python numbers are inputs of the graph. If the function needs their values, the integers become
constants, and then all do."""
_MANY_TRACES = 50


class _Trace(NamedTuple):
    function: _core.TracedFunction
    gives_one: bool


_traces: dict["Op", dict[Hashable, _Trace | None]] = {}
_exporting = threading.Lock()


def forget_traces() -> None:
    """The globals that a function reads may change before the next call."""
    _traces.clear()


def _flatten(value: Any, leaves: list[Any]) -> Hashable:
    if type(value) in (list, tuple):
        return tuple([_flatten(item, leaves) for item in value])
    if isinstance(value, np.generic):
        value = value.item()
    leaves.append(value)
    return None


def _unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    return next(leaves) if structure is None else [_unflatten(each, leaves) for each in structure]


class Op:
    """A function of tensors that can be called on handles. `@starling.op` makes one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        """On handles it gives a handle, or a tuple of them. On tensors it calls the function."""
        leaves: list[Any] = []
        structure = _flatten((arguments, tuple(named.values())), leaves)
        handles = [leaf for leaf in leaves if type(leaf) is Weights or type(leaf) is Number]
        if not handles:
            return self.function(*arguments, **named)
        trace, numbers = self._trace_for(structure, tuple(named), leaves)
        results = trace.function(handles, numbers)
        return results[0] if trace.gives_one else tuple(results)

    def __get__(self, instance: object, owner: type) -> "Op":
        return self  # In a class it is a static method.

    def _as_transform(self, model: Weights, named: dict[str, Any]) -> tuple[Any, list[float]]:
        leaves: list[Any] = []
        structure = _flatten(((model, model), tuple(named.values())), leaves)
        if any(type(leaf) in (Weights, Number) for leaf in leaves[2:]):
            raise TypeError("a transform takes no handles besides the weights and the gradient")
        trace, numbers = self._trace_for(structure, tuple(named), leaves)
        return trace.function, numbers

    def _trace_for(
        self, structure: Hashable, names: tuple[str, ...], leaves: list[Any]
    ) -> tuple[_Trace, list[float]]:
        known, reads = _traces.setdefault(self, {}), reads_of(self.function)
        for inputs in _INPUT_TYPES:
            key = (reads, structure, names, *[self._kind_of(leaf, inputs) for leaf in leaves])
            if key not in known:
                with _exporting:
                    known[key] = self._attempt(structure, names, leaves, inputs)
                if len(known) == _MANY_TRACES:
                    self._warn_of_many_traces()
            if trace := known[key]:
                return trace, [leaf for leaf in leaves if type(leaf) in inputs]
        raise AssertionError("the last attempt raises what it meets")

    def _kind_of(self, leaf: Any, inputs: tuple[type, ...]) -> Hashable:
        kind: type = type(leaf)
        if kind is Weights:
            return leaf.count, leaf.size
        if kind is Number or kind in inputs:
            return kind
        if kind not in (int, float, bool, str, slice, type(None)):
            raise TypeError(
                f"the op {self.function.__name__} was given {kind.__name__}, but takes only "
                "handles, numbers, text, slices, and lists of those"
            )
        return repr(leaf)

    def _warn_of_many_traces(self) -> None:
        _core.warn(
            f"the op {self.function.__name__} is exported again for each new value of an argument, "
            "or of anything else that it reads, which is slow. Pass numbers as arguments, and use "
            "them only in arithmetic with tensors, and in no if, alpha= or math function"
        )

    def _attempt(
        self, structure: Hashable, names: Sequence[str], leaves: list[Any], inputs: tuple[type, ...]
    ) -> _Trace | None:
        graph = _AsModule(self.function, structure, names, leaves, inputs)
        if not any(type(leaf) in inputs for leaf in leaves):
            return graph.export()
        # PyTorch prints the graph so far when a function needs the value of a tensor.
        with contextlib.suppress(Exception), contextlib.redirect_stderr(io.StringIO()):
            return graph.export()
        return None


class _AsModule(torch.nn.Module):
    """It takes a tensor for each handle, and then one of all the numbers that are inputs."""

    def __init__(
        self,
        function: Callable[..., Any],
        structure: Hashable,
        names: Sequence[str],
        leaves: list[Any],
        inputs: tuple[type, ...],
    ) -> None:
        super().__init__()
        counts = [leaf.count for leaf in leaves if type(leaf) is Weights]
        lengths = [getattr(leaf, "count", 1) for leaf in leaves if type(leaf) in (Weights, Number)]
        numbers = sum(type(leaf) in inputs for leaf in leaves)
        self.lengths = lengths + [numbers] * (numbers > 0)
        self.count = counts[0] if counts else None
        self.name = function.__name__

        def call(tensors: Sequence[torch.Tensor]) -> Any:
            handles, places = iter(tensors), iter(range(numbers))

            def argument(leaf: Any) -> Any:
                if type(leaf) is Weights:
                    return next(handles)
                if type(leaf) is Number:
                    return next(handles)[0]
                return tensors[-1][next(places)] if type(leaf) in inputs else leaf

            arguments, values = _unflatten(structure, map(argument, leaves))
            return function(*arguments, **dict(zip(names, values, strict=True)))

        self.call = call

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.call(tensors)

    @on_the_cpu()
    def export(self) -> _Trace:
        examples = tuple(torch.empty(length) for length in self.lengths)
        with _generators.borrowed() as generators_used:
            program = program_of(self, examples)
            if used := [each for each in generators_used() if each != "torch"]:
                raise ValueError(
                    f"the op {self.name} draws from {used[0]}, and its graph would keep one draw "
                    "for ever. Draw with torch.rand_like or torch.randn_like"
                )
        (outputs,) = program.graph.output_node().args
        assert isinstance(outputs, tuple | list)
        members = members_in(packaged({"model": program}))
        identity = int(digest_of(members | {"name": self.name.encode()})[:16], 16)
        gives_number = [self._is_number(output) for output in outputs]
        try:
            function = _core.TracedFunction.load(members, identity, self.name, gives_number)
        except ValueError as error:
            raise ValueError(f"the op {self.name} cannot be used: {error}") from None
        return _Trace(function, program.call_spec.out_spec.is_leaf())

    def _is_number(self, output: Any) -> bool:
        value = getattr(output, "meta", {}).get("val", output)
        sizes = list(value.shape) if isinstance(value, torch.Tensor) else None
        if (
            sizes is None
            or not all(type(size) is int for size in sizes)
            or (sizes not in ([], [1], [self.count]))
        ):
            raise ValueError(
                f"the op {self.name} must give tensors of one number or of the shape "
                f"[{self.count}], but gives {type(value).__name__ if sizes is None else sizes}"
            )
        return sizes == [] or sizes != [self.count]


def op(function: Callable[..., Any]) -> Op:
    """Turns a pure function of tensors into an op, which runs threaded, batched and repeatably.

    The function gets each `Weights` as one flat tensor, without running statistics, and each `Number`, `int` or `float` as a
    tensor without axes. It may also take lists of those. It returns a flat tensor of the same
    length, which becomes `Weights`, or one number, which becomes a `Number`, or a tuple of those.

    It is called only to export its graph, and again if something else that it reads has changed, so it cannot branch on the weights; use `torch.where`.
    Random draws, such as `torch.randn_like`, come from the run's seed.
    """
    return Op(function)
