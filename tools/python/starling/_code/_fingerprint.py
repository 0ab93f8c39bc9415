"""A hash of a strategy's code, so that resuming never takes an earlier version's runs for its own.

It follows all that the code reads, as far as installed libraries. Comments, file names and line
numbers are left out. Whatever it cannot follow, it names, and such a strategy is never resumed.
"""

import copyreg
import enum
import functools
import hashlib
import pathlib
import random
import re
import sys
import types
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from .._export._functions import Traced
from . import _libraries
from ._code_reads import values_read_by

_PLAIN = (type(None), bool, int, float, complex, str, range, type(...), type(NotImplemented))
_NOT_CODE = {
    *("__module__", "__qualname__", "__doc__", "__firstlineno__", "__static_attributes__"),
    *("__dict__", "__weakref__", "__slotnames__", "_abc_impl"),
}
_PATH_READERS = {"read_text", "read_bytes", "open", "iterdir", "glob", "rglob", "exists", "is_file"}
_WRAPPERS = (Traced, staticmethod, classmethod, functools._lru_cache_wrapper)
_PICKLE_PROTOCOL = 4
_IMMUTABLE_TYPE = 1 << 8
"""Among the flags of a type that is written in C."""
_READ_IT_ONCE = "{}, whose result may have changed. Call it once, outside the hooks, into a global"


class Fingerprint(NamedTuple):
    digest: str
    unseen_input: str
    """Something that the code uses and the digest leaves out, with the cure. It may be empty."""


def _name_of(thing: type | types.FunctionType) -> str:
    # Cython's type of functions has a descriptor in place of its module's name.
    module = thing.__module__ if isinstance(thing.__module__, str) else "builtins"
    return f"{module}.{thing.__qualname__}"


class Hasher:
    def __init__(self, own_package: str, is_seeded: bool = False) -> None:
        self._own_package, self._is_seeded = own_package, is_seeded
        # Each thing is kept with its number, so that no other takes its id.
        self._seen: ChainMap[int, tuple[int, Any]] = ChainMap()
        self._count = 0
        self._unseen: set[str] = set()
        self._names_in_code: set[str] = set()
        self._has_paths = False

    def unseen_input(self) -> str:
        readers = self._names_in_code & _PATH_READERS if self._has_paths else set()
        return min(
            self._unseen | {_READ_IT_ONCE.format(f"Path.{name}") for name in readers}, default=""
        )

    def pass_over(self, things: list[Any]) -> None:
        """From now on only their identity counts, and not what they hold."""
        for thing in things:
            self._count += 1
            self._seen.setdefault(id(thing), (self._count, thing))

    def digest(self, root: Any) -> bytes:
        """It is the same in any process."""
        digest, waiting = hashlib.sha256(), [root]
        while waiting:
            thing = waiting.pop()
            if type(thing) in (bytes, bytearray):
                digest.update(b"bytes %d " % len(thing))
                digest.update(thing)
            elif type(thing) in _PLAIN:
                digest.update(f"{thing!a} ".encode())
            elif type(thing) is tuple:
                digest.update(b"tuple %d " % len(thing))
                waiting += reversed(thing)
            elif id(thing) in self._seen:
                digest.update(b"again %d " % self._seen[id(thing)][0])
            else:
                self._count += 1
                self._seen[id(thing)] = self._count, thing
                waiting.append((type(thing).__name__, *self._contents_if_any(thing)))
        return digest.digest()

    def _digest_apart(self, item: Any) -> bytes:
        """The items of a set come in any order, so none may affect another's digest."""
        seen, count = self._seen, self._count
        self._seen = seen.new_child()
        try:
            return self.digest(item)
        finally:
            self._seen, self._count = seen, count

    def _is_library(self, name: str) -> bool:
        package = name.partition(".")[0]
        return package not in (self._own_package, "__main__") and _libraries.is_installed(package)

    def _is_named_by_a_library(self, thing: type | types.FunctionType) -> bool:
        """What a library makes to order, such as a decorator's wrapper, has no name in it."""
        if isinstance(thing, type) and thing.__flags__ & _IMMUTABLE_TYPE:
            return True
        if not self._is_library(str(thing.__module__)):
            return False
        found: Any = sys.modules.get(thing.__module__)
        paths = thing.__qualname__.split("."), [thing.__name__]
        return any(
            functools.reduce(lambda outer, name: getattr(outer, name, None), path, found) is thing
            for path in paths
        )

    def _from_library(self, name: str) -> list[Any]:
        package = name.partition(".")[0]
        self._has_paths |= package == pathlib.__name__
        if _libraries.reads_outside(name):
            self._unseen.add(_READ_IT_ONCE.format(re.sub(r"^(builtins|_?io)\.", "", name)))
        return [name, _libraries.edition_of(package)]

    def _contents_if_any(self, thing: Any) -> list[Any]:
        try:
            return self._contents(thing)
        except Exception as error:
            is_code = isinstance(thing, types.FunctionType)
            self._unseen.add(
                f"{thing.__qualname__}, in which an import raises {type(error).__name__}"
                if is_code
                else f"a {type(thing).__name__}, which pickle cannot save. Make it in __init__"
            )
            return []

    def _contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, types.CodeType):
            self._names_in_code.update(thing.co_names)
            arguments = thing.co_varnames[: thing.co_argcount + thing.co_kwonlyargcount]
            return [
                thing.co_code,
                thing.co_exceptiontable,
                thing.co_names,
                thing.co_consts,
                arguments,
            ]
        if isinstance(thing, types.FunctionType):
            return self._function(thing)
        if isinstance(thing, types.ModuleType):
            if self._is_library(thing.__name__):
                return self._from_library(thing.__name__)
            # It is passed around, so any of its names may be read.
            return [item for item in vars(thing).items() if not item[0].startswith("__")]
        if isinstance(thing, type):
            if self._is_named_by_a_library(thing):
                return self._from_library(_name_of(thing))
            members = [item for item in vars(thing).items() if item[0] not in _NOT_CODE]
            return [thing.__name__, type(thing), thing.__bases__, *members]
        kind = type(thing)
        if self._is_named_by_a_library(kind):
            return [kind] if _libraries.reads_outside(_name_of(kind)) else self._state(thing)
        # A class's own way of pickling may leave attributes out.
        return [kind, object.__getstate__(thing), *self._state(thing)]

    def _state(self, thing: Any) -> list[Any]:
        if isinstance(thing, torch.Tensor):
            numbers = thing.detach().cpu().to_dense().resolve_conj().contiguous().reshape(-1)
            content = numbers.view(torch.uint8).numpy().tobytes()
            return [str(thing.dtype), tuple(thing.shape), thing.requires_grad, content]
        if isinstance(thing, set | frozenset):
            return sorted(map(self._digest_apart, thing))
        if type(thing) in (list, dict, types.MappingProxyType):
            return list(thing.items() if isinstance(thing, Mapping) else thing)
        if isinstance(thing, enum.Enum):
            return [type(thing), thing.name, thing.value]
        if thing is random._inst or thing is np.random.mtrand._rand:
            if not self._is_seeded:
                self._unseen.add("a global random generator. Draw from self.random")
            return []
        return self._wrapped(thing) or self._as_pickled(thing)

    def _wrapped(self, thing: Any) -> list[Any]:
        if isinstance(thing, property):
            return [thing.fget, thing.fset]
        if isinstance(thing, functools.cached_property):
            return [thing.func]
        if isinstance(thing, types.MethodType):
            return [thing.__func__, thing.__self__]
        if isinstance(thing, _WRAPPERS):
            return [thing.__wrapped__]  # type: ignore[union-attr]
        return []

    def _as_pickled(self, thing: Any) -> list[Any]:
        """What pickle would save determines an object. One that it cannot save raises."""
        reduce = copyreg.dispatch_table.get(type(thing))
        parts = reduce(thing) if reduce else thing.__reduce_ex__(_PICKLE_PROTOCOL)
        if not isinstance(parts, str):
            return [tuple(part) if isinstance(part, Iterator) else part for part in parts]
        # It is saved by its name alone, as a compiled function is.
        module = getattr(thing, "__module__", None) or type(thing).__module__
        if self._is_library(module):
            return self._from_library(f"{module}.{parts}")
        if callable(thing):
            self._unseen.add(f"{parts}, which is compiled. Install its package")
        return [parts]

    def _function(self, function: types.FunctionType) -> list[Any]:
        module = function.__globals__.get("__name__", "")
        if not self._is_library(module):
            read = [self._followed(*each) for each in values_read_by(function)]
            defaults = function.__defaults__, function.__kwdefaults__
            return [function.__code__, *defaults, vars(function), *read]
        if self._is_named_by_a_library(function):
            return self._from_library(_name_of(function))
        # A decorator's wrapper holds the user's function and the decorator's arguments.
        cells = [cell for cell in function.__closure__ or () if cell != types.CellType()]
        name = f"{module}.{function.__code__.co_qualname}"
        return [*self._from_library(name), *(cell.cell_contents for cell in cells)]

    def _followed(self, value: Any, attributes: list[str]) -> Any:
        """Of a module, only the attribute that is read counts."""
        for at, attribute in enumerate(attributes):
            if not isinstance(value, types.ModuleType):
                break
            if self._is_library(value.__name__):
                name = ".".join([value.__name__, *attributes[at:]])
                if _libraries.reads_outside(name) or name.startswith(("sys.", "torch.")):
                    return tuple(self._from_library(name))
            value = getattr(value, attribute, None)
        if "from_pretrained" in attributes:
            self._unseen.add(_READ_IT_ONCE.format("from_pretrained"))
        return value


def fingerprint(*things: Any, is_users_own: bool = True, is_seeded: bool = False) -> Fingerprint:
    """The package of a user's own first class or function is followed, even if it is installed.

    Code `is_seeded` if the global generators are set from the run's seed whenever it runs.
    """
    hasher = Hasher(things[0].__module__.partition(".")[0] if is_users_own else "", is_seeded)
    return Fingerprint(hasher.digest(things).hex(), hasher.unseen_input())
