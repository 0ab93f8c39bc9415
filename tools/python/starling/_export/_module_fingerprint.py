"""Digests of what a module holds and does, but for the numbers of its state_dict."""

import hashlib
import logging
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from .._code._class_state import data_of
from .._code._code_reads import outer_names
from .._code._fingerprint import Hasher
from .._code._libraries import is_library
from ._exporting import Batch
from ._module_copy import gradients_of, saved_tensors
from ._module_inputs import rows_of
from ._module_outputs import tensors_in

State = dict[str, bytes]
"""Each digest has the words by which a message names its thing."""


class _DataHasher(Hasher):
    """It does not follow what code reads, since reads_of_code() sees the code that really runs."""

    def __init__(self) -> None:
        super().__init__("__main__")

    def _contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, types.CodeType):
            return super()._contents(thing)
        if isinstance(thing, types.FunctionType):
            return [thing.__code__, thing.__defaults__]
        if isinstance(thing, type | types.ModuleType | logging.Logger):
            return [getattr(thing, "__name__", "")]
        if type(thing) is dict:
            # Python's hashes differ from process to process, and Hugging Face's configs keep one.
            return [item for item in thing.items() if item[0] != "_original_object_hash"]
        if isinstance(thing, torch.Tensor):
            return self._state(thing)
        return [type(thing), getattr(thing, "__dict__", None), *self._state_if_any(thing)]

    def _state_if_any(self, thing: Any) -> list[Any]:
        try:
            return self._state(thing)
        except Exception:
            return []  # Pickle cannot save it, as it cannot a lock.


def _hasher_for(module: torch.nn.Module) -> Hasher:
    hasher = _DataHasher()
    hasher.pass_over([*module.modules(), *saved_tensors(module).values()])
    return hasher


def attributes_of(module: torch.nn.Module) -> State:
    hasher, state = _hasher_for(module), {}
    for path, part in module.named_modules():
        for name, value in vars(part).items():
            # Hooks are kept by numbers that count all those of the process.
            are_hooks = name.startswith("_") and "_hooks" in name and isinstance(value, dict)
            content = tuple(value.values()) if are_hooks else value
            state[f"{path}.{name}".removeprefix(".")] = hasher.digest(content)
    for kind in dict.fromkeys(map(type, module.modules())):
        state |= {path: hasher.digest(value) for path, value in data_of(kind).items()}
    for name, each in saved_tensors(module).items():
        form = type(each), each.dtype, each.shape, each.layout, each.requires_grad
        state[f"the form of {name}"] = repr(form).encode()
    return state


def _outer_values(frame: types.FrameType) -> Iterator[tuple[str, Any]]:
    """The globals and the variables of a closure that its code reads."""
    for name, *attributes in outer_names(frame.f_code):
        scope = frame.f_locals if name in frame.f_code.co_freevars else frame.f_globals
        value = scope.get(name)
        for attribute in attributes:
            if isinstance(value, types.ModuleType) and is_library(value.__name__):
                break
            if isinstance(value, type | types.ModuleType):
                name, value = f"{name}.{attribute}", vars(value).get(attribute)
        yield name, value


@contextmanager
def reads_of_code(module: torch.nn.Module) -> Iterator[State]:
    """The code of each function of the user's that runs meanwhile, and what it reads."""
    hasher, state, seen = _hasher_for(module), {}, set()

    def on_event(frame: types.FrameType, event: str, _: object) -> None:
        if event != "call" or frame.f_code in seen:
            return
        seen.add(code := frame.f_code)
        if not is_library(frame.f_globals.get("__name__")):
            state[f"the code of {code.co_qualname}, {code.co_firstlineno}"] = hasher.digest(code)
            for name, value in _outer_values(frame):
                state[f"{name}, which {code.co_qualname} reads,"] = hasher.digest(value)

    earlier = sys.getprofile()
    sys.setprofile(on_event)
    try:
        yield state
    finally:
        sys.setprofile(earlier if callable(earlier) else None)


class _CallLog(TorchFunctionMode):
    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.digest = hashlib.sha256()
        self._known: dict[int, tuple[int, torch.Tensor]] = {}
        self.know(list(saved_tensors(module).values()))

    def know(self, things: Any) -> None:
        for each in tree_leaves(things):
            if isinstance(each, torch.Tensor):
                self._known.setdefault(id(each), (len(self._known), each))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__self__", func) if func.__name__ == "__get__" else func
        words: list[Any] = [name.__name__, torch.is_grad_enabled(), *(kwargs or ())]
        for each in tree_leaves((args, kwargs)):
            if id(each) in self._known:
                words.append(self._known[id(each)][0])
            else:
                words.append(_DataHasher().digest(each))
        self.digest.update(repr(words).encode())
        result = func(*args, **(kwargs or {}))
        self.know(result)
        return result


def behaviour_of(module: torch.nn.Module, batch: Batch) -> tuple[State, bytes]:
    """It runs the module in each mode. Its calls to PyTorch show what libraries and files add."""
    log = _CallLog(module)
    with reads_of_code(module) as reads:
        for is_training in (True, False):
            module.train(is_training)
            inputs = rows_of(batch, 3)
            log.know(inputs)
            with torch.set_grad_enabled(is_training), log:
                outputs, main = tensors_in(module(*inputs))
            # Hooks on gradients run only in a backward pass.
            trained = [each for each in module.parameters() if each.requires_grad]
            if trained and outputs[main].requires_grad:
                gradients_of(outputs[main].sum(), trained)
    return reads, log.digest.digest()
