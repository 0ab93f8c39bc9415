"""Finds what a function reads besides its arguments: globals, closures and its own imports."""

import builtins
import dis
import functools
import itertools
import re
import sys
import types
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

_Step = tuple[str, Any]
_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")


def _code_within(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_within(constant)


def _steps_of(outermost: types.CodeType) -> Iterator[_Step]:
    """Python fuses some steps on local names, in ways that differ by version. This parts them."""
    for code in _code_within(outermost):
        for step in dis.get_instructions(code):
            if kinds := re.findall(r"(LOAD|STORE)_\w*?(FAST|DEREF)", step.opname):
                names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
                for (kind, place), name in zip(kinds, names, strict=False):
                    # Handing a variable on to an inner function does not read it.
                    hands_on = place == "FAST" and name in code.co_cellvars + code.co_freevars
                    yield "HAND_ON" if hands_on and kind == "LOAD" else kind, name
            elif step.opname != "EXTENDED_ARG":
                yield step.opname, step.argval


def _imports(steps: list[_Step], scope: dict[str, Any]) -> Iterator[tuple[_Step, Any]]:
    """Gives what each import yields, with the step that stores it."""
    for at, (kind, name) in enumerate(steps):
        if kind != "IMPORT_NAME":
            continue
        level, names = steps[at - 2][1], steps[at - 1][1]
        stores = (step for step in steps[at:] if step[0].startswith("STORE"))
        try:
            module = __import__(name, scope, None, names, level)
        except ImportError:
            continue  # The hook meets the same error, and may expect it.
        if names:
            values = [getattr(module, each, None) for each in names]
        else:
            # With `as`, the name is that of the last part, and not of the package.
            values = [sys.modules[name] if steps[at + 1][0] == "IMPORT_FROM" else module]
        yield from zip(stores, values, strict=False)


def values_read_by(function: types.FunctionType) -> Iterator[tuple[Any, list[str]]]:
    """Gives each value, with the chain of attributes that the code then takes from it."""
    steps, scope = list(_steps_of(function.__code__)), function.__globals__
    local: defaultdict[str, list[Any]] = defaultdict(list)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType():
            local[name].append(cell.cell_contents)
    for (kind, name), value in _imports(steps, scope):
        if kind == "STORE":
            local[name].append(value)
        else:
            yield value, []
    for at, (kind, name) in enumerate(steps):
        if kind == "LOAD":
            values = local[name]
        elif kind in ("LOAD_GLOBAL", "LOAD_NAME"):
            values = [scope.get(name, getattr(builtins, name, None))]
        else:
            continue
        yield from ((value, _attributes_after(steps, at)) for value in values)


def _attributes_after(steps: list[_Step], at: int) -> list[str]:
    chain = itertools.takewhile(lambda step: step[0] in _ATTRIBUTE, steps[at + 1 :])
    return [attribute for _, attribute in chain]


@functools.cache
def outer_names(code: types.CodeType) -> list[tuple[str, ...]]:
    """Each global or variable of a closure that it reads, and then the attributes taken from it."""
    steps = list(_steps_of(code))
    chains = [
        (name, *_attributes_after(steps, at))
        for at, (kind, name) in enumerate(steps)
        if kind in ("LOAD_GLOBAL", "LOAD_NAME") or (kind == "LOAD" and name in code.co_freevars)
    ]
    return list(dict.fromkeys(chains))
