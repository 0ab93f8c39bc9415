"""Exports a function of tensors for the engine, and keeps its graphs for the length of a call."""

import enum
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

from .. import _core
from ._arguments import Input
from ._exporting import members_in, packaged, program_of
from ._module_tracing import restated

_MANY_TRACES = 50
NO_FLOPS = (0.0,) * 6


class ResultKind(enum.IntEnum):
    """As the engine's Function::Result::Kind has them."""

    TENSOR = 0
    WEIGHTS = 1
    NUMBER = 2


class Result(NamedTuple):
    kind: int
    shape: Sequence[int]
    is_whole: bool = False


class Trace(NamedTuple):
    function: _core.Function
    gives_one: bool


_traces: dict["Traced", dict[Hashable, Trace | None]] = {}


def forget_traces() -> None:
    """The globals that a function reads may change before the next call."""
    _traces.clear()


class Traced:
    """A user's function, with a graph for each kind of arguments that it has been given."""

    def __init__(self, function: Callable[..., Any], noun: str) -> None:
        functools.update_wrapper(self, function)  # type: ignore[arg-type]
        self.function = function
        self._title = f"the {noun} {getattr(function, '__name__', type(function).__name__)}"

    def __get__(self, instance: object, owner: type) -> Any:
        return self  # In a class it is a static method.

    def _known(self, key: Hashable) -> Trace | None:
        return _traces.get(self, {}).get(key)

    def _trace(self, key: Hashable, attempt: Callable[[], Trace | None]) -> Trace | None:
        known = _traces.setdefault(self, {})
        if key not in known:
            known[key] = attempt()
            if len(known) == _MANY_TRACES:
                _core.warn(
                    f"{self._title} is exported again for each new value of an argument, or of "
                    "anything else that it reads, which is slow. Pass numbers as arguments, and "
                    "use them only in arithmetic with tensors, and in no if, alpha= or math function"
                )
        return known[key]


class _AsModule(torch.nn.Module):
    def __init__(self, body: Callable[[Sequence[torch.Tensor]], Any]) -> None:
        super().__init__()
        self.body = body

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.body(tensors)


def program_of_function(
    body: Callable[[Sequence[torch.Tensor]], Any],
    source: Callable[..., Any],
    inputs: Sequence[Input],
    examples: int = 0,
) -> Any:
    """`source` is the user's code that `body` calls. The graph takes batches of any size."""
    blanks = tuple(
        torch.zeros(each.sizes(examples), dtype=torch.long if each.is_whole else torch.float)
        for each in inputs
    )
    batch = torch.export.Dim("batch", min=2)
    axes = tuple({0: batch} if each.shape[0] < 0 else None for each in inputs)
    with restated([source]):
        return program_of(_AsModule(body), blanks, (axes,))


def loaded(
    program: Any,
    name: str,
    inputs: Sequence[Input],
    results: Sequence[Result],
    models: Sequence[int] = (),
    flops: Sequence[float] = NO_FLOPS,
) -> Trace:
    """It raises a ValueError if the engine cannot run the graph."""
    members = members_in(packaged({"model": program}))
    function = _core.Function.load(members, name, inputs, results, models, flops)
    return Trace(function, program.call_spec.out_spec.is_leaf())
