"""Restates, while something is exported, the common things that torch.export would miss."""

import functools
import inspect
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ._generators import turn


class _DetachForData(TorchFunctionMode):
    """torch.export cannot follow `.data`, which older code has in place of detach()."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__self__", None) is not vars(torch._C.TensorBase)["data"]:
            return func(*args, **(kwargs or {}))
        if func.__name__ == "__get__":
            return args[0].detach()
        return args[0].detach().copy_(args[1].detach())


def _length(thing: Any) -> Any:
    """Python's own len() would fix the batch's size."""
    return thing.size(0) if isinstance(thing, torch.Tensor) and thing.ndim else len(thing)


@contextmanager
def traceable(module: torch.nn.Module) -> Iterator[None]:
    """The module must be a copy."""
    functions = [part.forward for part in module.modules()]
    _restate_forward(module)
    with restated(functions):
        yield


@contextmanager
def restated(functions: Iterable[Callable[..., Any]]) -> Iterator[None]:
    """What this replaces gives the same numbers as before."""
    from unittest.mock import patch

    scopes = [getattr(inspect.unwrap(each), "__globals__", {}) for each in functions]
    with turn, ExitStack() as stack:
        for scope in scopes:
            if "len" not in scope and not str(scope.get("__name__")).startswith("torch."):
                scope["len"] = _length
                stack.callback(scope.pop, "len")
        # These two look at a tensor's numbers, only to find a shortcut or a slip.
        stack.enter_context(
            patch(
                "torch.nn.modules.transformer._detect_is_causal_mask",
                lambda mask, is_causal=None, size=None: is_causal is True,
            )
        )
        stack.enter_context(patch.object(torch.distributions.Distribution, "_validate_args", False))
        # Where it fails, PyTorch prints the graph so far.
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.enter_context(warnings.catch_warnings())
        # The check shows whether such an attribute matters, and a pruned weight is one.
        warnings.filterwarnings("ignore", "The tensor attributes? .* assigned during export")
        yield


def _restate_forward(module: torch.nn.Module) -> None:
    """A buffer that forward() assigns to is written in place, since a graph has no assignments."""
    forward = module.forward

    @functools.wraps(forward)
    def in_place(*inputs: Any, **named: Any) -> Any:
        buffers = [
            (part, name, buffer)
            for part in module.modules()
            for name, buffer in part.named_buffers(recurse=False)
            if name not in part._non_persistent_buffers_set
        ]
        with _DetachForData():
            outputs = forward(*inputs, **named)
        # One buffer may be given another's old numbers.
        assigned = [
            (part, name, buffer, getattr(part, name).detach().clone())
            for part, name, buffer in buffers
            if getattr(part, name) is not buffer
        ]
        for part, name, buffer, numbers in assigned:
            setattr(part, name, buffer.copy_(numbers))
        return outputs

    module.forward = in_place
