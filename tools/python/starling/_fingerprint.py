"""A hash of a strategy's code, so that resuming never takes an earlier version's runs for its own.

It follows the globals that the code reads, as far as installed libraries. Comments, file names and
line numbers are left out.
"""

import argparse
import dis
import enum
import functools
import hashlib
import os
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ._ops import Op

_PLAIN = (type(None), int, float, complex, str, bytes, range, slice, enum.Enum, os.PathLike)
_NOT_CODE = {"__module__", "__qualname__", "__doc__", "__firstlineno__", "_abc_impl"}
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _code_within(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_within(constant)


class _Describer:
    def __init__(self, own_packages: set[str]) -> None:
        self._own_packages = own_packages
        self._seen: dict[int, Any] = {}

    def _is_library(self, module_name: str) -> bool:
        package = module_name.partition(".")[0]
        if package in self._own_packages or package == "__main__" or package not in sys.modules:
            return False
        file = getattr(sys.modules[package], "__file__", None)
        if package == "starling" or package in sys.stdlib_module_names:
            return True
        return file is not None and (file.startswith(_LIBRARIES) or "-packages/" in file)

    def describe(self, thing: Any) -> Any:
        """Gives lists of text, whose repr is the same in any process."""
        if isinstance(thing, _PLAIN + (np.generic, torch.dtype)):
            return repr(thing)
        if isinstance(thing, tuple):
            return [self.describe(item) for item in thing]
        if id(thing) in self._seen:
            return ["again", list(self._seen).index(id(thing))]
        self._seen[id(thing)] = thing
        return [type(thing).__name__, *map(self.describe, self._contents(thing))]

    def _contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, types.CodeType):
            return [thing.co_code, thing.co_names, thing.co_consts]
        if isinstance(thing, types.FunctionType):
            return self._function(thing)
        if isinstance(thing, type):
            if self._is_library(thing.__module__):
                return [thing.__module__, thing.__qualname__]
            members = [item for item in vars(thing).items() if item[0] not in _NOT_CODE]
            return [thing.__name__, thing.__bases__, *members]
        if isinstance(thing, torch.Tensor):
            thing = thing.detach().cpu().double().numpy()
        if isinstance(thing, np.ndarray):
            content = thing.tolist() if thing.dtype == object else thing.tobytes()
            return [thing.shape, content]
        if isinstance(thing, set | frozenset):
            return sorted(repr(_Describer(self._own_packages).describe(item)) for item in thing)
        if isinstance(thing, list | Mapping):
            return list(thing.items() if isinstance(thing, Mapping) else thing)
        return self._wrapped(thing)

    def _wrapped(self, thing: Any) -> list[Any]:
        if isinstance(thing, functools.partial):
            return [thing.func, thing.args, thing.keywords]
        if isinstance(thing, property):
            return [thing.fget, thing.fset]
        if isinstance(thing, types.MethodType):
            return [thing.__func__, thing.__self__]
        if isinstance(thing, types.ModuleType | types.BuiltinFunctionType):
            return [thing.__name__]
        if isinstance(thing, Op | staticmethod | classmethod | functools._lru_cache_wrapper):
            return [thing.__wrapped__]  # type: ignore[union-attr]
        holds_settings = isinstance(thing, types.SimpleNamespace | argparse.Namespace)
        if holds_settings or not self._is_library(type(thing).__module__):
            slots = [getattr(thing, name, None) for name in getattr(thing, "__slots__", ())]
            return [type(thing), getattr(thing, "__dict__", None), *slots]
        return []

    def _function(self, function: types.FunctionType) -> list[Any]:
        if self._is_library(function.__globals__.get("__name__", "")):
            return [function.__qualname__, getattr(function, "__wrapped__", None)]
        all_code = list(_code_within(function.__code__))
        attributes = sorted({name for code in all_code for name in code.co_names})
        read = [
            function.__globals__.get(step.argval)
            for code in all_code
            for step in dis.get_instructions(code)
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        ]
        read += [
            cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()
        ]
        # The list grows as it is walked, so that a module's own submodules are reached too.
        for each in read:
            if isinstance(each, types.ModuleType) and not self._is_library(each.__name__):
                found = [vars(each)[name] for name in attributes if name in vars(each)]
                read += [item for item in found if not any(item is known for known in read)]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, *read]


def fingerprint(*things: Any) -> str:
    """The first is a class or a function, whose package is followed even if it is installed."""
    describer = _Describer({things[0].__module__.partition(".")[0]})
    return hashlib.sha256(repr(describer.describe(things)).encode()).hexdigest()
