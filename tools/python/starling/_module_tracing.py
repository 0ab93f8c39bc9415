"""Restates, while a module is exported, the common things that torch.export would miss."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _DetachForData(TorchFunctionMode):
    """torch.export cannot follow `.data`, which older code has in place of detach()."""

    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if getattr(func, "__self__", None) is not vars(torch._C.TensorBase)["data"]:
            return func(*args, **(kwargs or {}))
        if func.__name__ == "__get__":
            return args[0].detach()
        return args[0].detach().copy_(args[1].detach())


def make_traceable(module: torch.nn.Module) -> None:
    """A buffer that forward() assigns to is written in place, since a graph has no assignments."""
    forward = module.forward

    @functools.wraps(forward)
    def traceable(*inputs: Any, **named: Any) -> Any:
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

    module.forward = traceable
