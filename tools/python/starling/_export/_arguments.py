"""Sorts the arguments of an op or a loss into the inputs of its graph, and its constants."""

import enum
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .._arithmetic import tensor
from .._core import Number, Tensor, Weights

EACH_EXAMPLE = -1
"""In a shape, the axis that runs over the examples of a batch."""
Types = tuple[type, ...]
_CONSTANTS = (int, float, bool, str, slice, type(None))
_HANDLES = (Weights, Tensor, Number)


class InputKind(enum.IntEnum):
    """As the engine's Function::Input::Kind has them."""

    FEATURES = 0
    TARGETS = 1
    PLACES = 2
    WEIGHTS = 3
    TENSOR = 4
    NUMBER = 5
    NUMBERS = 6


class Input(NamedTuple):
    kind: int
    shape: Sequence[int]
    is_whole: bool = False
    wants_gradient: bool = False
    size: int = 0

    def sizes(self, examples: int) -> list[int]:
        return [size if size >= 0 else -size * examples for size in self.shape]


class _Keyed(NamedTuple):
    keys: tuple[Any, ...]
    values: Any


def _flatten(value: Any, leaves: list[Any]) -> Hashable:
    if type(value) in (list, tuple):
        return tuple([_flatten(item, leaves) for item in value])
    if type(value) is dict:
        return _Keyed(tuple(value), _flatten(tuple(value.values()), leaves))
    leaves.append(value.item() if isinstance(value, np.generic) else value)
    return None


def _unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(structure, _Keyed):
        return dict(zip(structure.keys, _unflatten(structure.values, leaves), strict=True))
    return next(leaves) if structure is None else [_unflatten(each, leaves) for each in structure]


class _Blank(NamedTuple):
    """What a graph knows of a handle."""

    kind: type
    input: Input


def _blank_of(handle: Any) -> _Blank:
    if type(handle) is Weights:
        return _Blank(Weights, Input(InputKind.WEIGHTS, (handle.count,), size=handle.size))
    if type(handle) is Number:
        return _Blank(Number, Input(InputKind.NUMBER, ()))
    return _Blank(Tensor, Input(InputKind.TENSOR, handle.shape, handle.is_whole))


class Arguments:
    """Those of one call. With `has_models`, Weights are frozen models and not flat tensors."""

    __slots__ = ("_has_models", "_leaves", "_structure")

    def __init__(
        self, arguments: Sequence[Any], named: Mapping[str, Any], has_models: bool
    ) -> None:
        self._leaves: list[Any] = []
        self._structure = _flatten((arguments, named), self._leaves)
        self._has_models = has_models

    def of_type(self, *types: type) -> list[Any]:
        return [leaf for leaf in self._leaves if type(leaf) in types]

    def has_handles(self) -> bool:
        return any(type(leaf) in _HANDLES for leaf in self._leaves)

    def settle(self, owner: str) -> None:
        """Turns arrays into handles, and refuses what no graph can take."""
        for place, leaf in enumerate(self._leaves):
            if type(leaf) in _HANDLES or type(leaf) in _CONSTANTS:
                continue
            if not isinstance(leaf, torch.Tensor | np.ndarray):
                raise TypeError(
                    f"{owner} was given {type(leaf).__name__}, but takes only handles, tensors, "
                    "numbers, text, slices, and lists or dicts of those"
                )
            self._leaves[place] = tensor(leaf)

    def handles(self) -> list[Any]:
        return self.of_type(Tensor, Number) if self._has_models else self.of_type(*_HANDLES)

    def key(self, varying: Types) -> Hashable:
        """All that a graph depends on, if Python's numbers of those types are its inputs."""
        return self._structure, *[
            _blank_of(leaf)
            if type(leaf) in _HANDLES
            else type(leaf)
            if type(leaf) in varying
            else repr(leaf)
            for leaf in self._leaves
        ]

    def signature(self, varying: Types) -> "Signature":
        blanks = [_blank_of(leaf) if type(leaf) in _HANDLES else leaf for leaf in self._leaves]
        return Signature(self._structure, blanks, varying, self._has_models)


class Signature:
    """How a function's arguments are made again from the inputs of its graph. It holds no handle."""

    def __init__(self, structure: Any, leaves: list[Any], varying: Types, has_models: bool) -> None:
        self._structure, self._leaves, self._varying = structure, leaves, varying
        self._has_models = has_models
        self.numbers = [leaf for leaf in leaves if type(leaf) in varying]
        blanks = [leaf for leaf in leaves if type(leaf) is _Blank and not self._is_model(leaf)]
        # An exported input needs an axis.
        self.inputs = [each.input._replace(shape=each.input.shape or (1,)) for each in blanks]
        if self.numbers:
            self.inputs.append(Input(InputKind.NUMBERS, (len(self.numbers),)))

    def _is_model(self, blank: _Blank) -> bool:
        return self._has_models and blank.kind is Weights

    def call(
        self,
        function: Callable[..., Any],
        tensors: Sequence[torch.Tensor],
        models: Sequence[Any] = (),
        has_plain_numbers: bool = False,
    ) -> Any:
        given, frozen, places = iter(tensors), iter(models), iter(range(len(self.numbers)))

        def argument(leaf: Any) -> Any:
            if type(leaf) in self._varying:
                number = tensors[-1][next(places)]
                return float(number) if has_plain_numbers else number
            if type(leaf) is not _Blank:
                return leaf
            if self._is_model(leaf):
                return next(frozen)
            return next(given) if leaf.input.shape else next(given)[0]

        arguments, named = _unflatten(self._structure, map(argument, self._leaves))
        return function(*arguments, **named)
