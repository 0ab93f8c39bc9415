"""Notices when something that an op reads besides its arguments has changed since its export."""

import random
import types
from collections import deque
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from ._code_reads import outer_names
from ._libraries import is_library

_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic)
_ONLY_WRITING = {"append", "extend", "add"}


def reads_of(function: Any) -> Hashable:
    """It is equal as long as the function's globals, its closure and what they hold are."""
    return _snapshot(function, set())


def _snapshot(value: Any, seen: set[int]) -> Hashable:
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, torch.Tensor):
        return value, value._version, value.data_ptr()
    if isinstance(value, np.ndarray):
        return value.shape, hash(value.tobytes())
    if isinstance(value, random.Random):
        return hash(value.getstate()[1])
    if id(value) in seen:
        return None
    seen = seen | {id(value)}
    return tuple([_snapshot(part, seen) for part in _parts_of(value)])


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, types.FunctionType):
        if is_library(value.__module__) and value.__module__ != "starling":
            return [id(value.__code__)]
        return [id(value.__code__), value.__defaults__, *_values_read(value)]
    if isinstance(value, types.BuiltinFunctionType):
        return [] if value.__name__ in _ONLY_WRITING else [value.__name__, value.__self__]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if isinstance(value, type | types.ModuleType):
        return [id(value)]
    return list(getattr(value, "__dict__", {}).values())


def _values_read(function: types.FunctionType) -> list[Any]:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    values = []
    for name, *attributes in outer_names(function.__code__):
        try:
            value = cells[name].cell_contents if name in cells else function.__globals__[name]
            if isinstance(value, types.ModuleType) and is_library(value.__name__):
                continue
            for attribute in attributes:
                # A tensor's methods say nothing of its numbers.
                if not isinstance(value, (*_PLAIN, torch.Tensor, np.ndarray)):
                    value = getattr(value, attribute)
        except (AttributeError, KeyError, ValueError):
            continue  # It is a built-in, or the op meets the same error.
        values.append(value)
    return values
